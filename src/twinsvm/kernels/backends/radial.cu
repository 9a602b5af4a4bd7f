// Radial kernel values 2^-s, computed in registers. backends/radial.py is the CPU counterpart.
//
// A block computes TILE x TILE values at a time. Each thread holds A_ROWS rows of a against
// B_ROWS rows of b: the warp selects the rows of a, and the lane selects the rows of b.
// REAL is the value type, FORM a constant of kernel.py, and OUTPUTS the column count of a_coef.

typedef REAL real;
enum { EXPANDED, SKIP_ZEROS, SQUARED, LAPLACIAN, EXPONENTIAL };
constexpr int A_ROWS = 16, B_ROWS = 4, PANEL_DEPTH = 16;
constexpr int TILE = 32 * B_ROWS, WARPS = TILE / A_ROWS, THREADS = 32 * WARPS;
// Two blocks on a multiprocessor halve each thread's registers, so larger cases would spill.
constexpr int BLOCKS = sizeof(real) == 4 && OUTPUTS <= 2 ? 2 : 1;

// PANEL_DEPTH columns of TILE rows, transposed. The padding reduces shared memory bank conflicts.
struct __align__(16) Panel { real values[PANEL_DEPTH][TILE + 4]; };
struct Rows { const real *data, *norms; long long count; };

__device__ __forceinline__ void load_panel(
    Panel& panel, Rows rows, long long first_row, int depth, int first_column
) {
    const int k = threadIdx.x % PANEL_DEPTH, column = min(first_column + k, depth - 1);
    #pragma unroll
    for (int offset = 0; offset < TILE; offset += THREADS / PANEL_DEPTH) {
        const int i = offset + threadIdx.x / PANEL_DEPTH;
        panel.values[k][i] = rows.data[min(first_row + i, rows.count - 1) * depth + column];
    }
}

// Fill `values` with this thread's part of a tile. Rows past the end repeat the last row.
__device__ __forceinline__ void compute_values(
    Rows a, long long a_start, Rows b, long long b_start, int depth, real (&values)[A_ROWS][B_ROWS]
) {
    __shared__ Panel a_panel, b_panel;
    const int a_offset = threadIdx.x / 32 * A_ROWS, b_offset = threadIdx.x % 32 * B_ROWS;
    #pragma unroll
    for (int i = 0; i < A_ROWS; i++) {
        #pragma unroll
        for (int j = 0; j < B_ROWS; j++) {
            values[i][j] = FORM != EXPANDED ? 0
                : -a.norms[min(a_start + a_offset + i, a.count - 1)]
                  - b.norms[min(b_start + b_offset + j, b.count - 1)];
        }
    }
    for (int first_column = 0; first_column < depth; first_column += PANEL_DEPTH) {
        __syncthreads();
        load_panel(a_panel, a, a_start, depth, first_column);
        load_panel(b_panel, b, b_start, depth, first_column);
        __syncthreads();
        const int column_count = min(PANEL_DEPTH, depth - first_column);
        #pragma unroll 4
        for (int k = 0; k < column_count; k++) {
            #pragma unroll
            for (int i = 0; i < A_ROWS; i++) {
                #pragma unroll
                for (int j = 0; j < B_ROWS; j++) {
                    const real x = a_panel.values[k][a_offset + i];
                    const real y = b_panel.values[k][b_offset + j];
                    if (FORM == EXPANDED) values[i][j] += x * y;
                    else if (FORM == LAPLACIAN) values[i][j] -= abs(x - y);
                    else values[i][j] -= (x - y) * (x - y);
                }
            }
        }
    }
    #pragma unroll
    for (int i = 0; i < A_ROWS; i++) {
        #pragma unroll
        for (int j = 0; j < B_ROWS; j++) {
            real exponent = values[i][j];
            if (FORM == SQUARED) exponent /= 2;
            if (FORM == EXPONENTIAL) exponent = -sqrt(-exponent);
            values[i][j] = exp2(min(exponent, real(0)));
        }
    }
}

// Fill `out`, of shape (a_count, b_count), with k(a, b).
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
fill_tile(
    const real* a_data, const real* a_norms, const real* b_data, const real* b_norms,
    long long a_count, long long b_count, int depth, real* out
) {
    const Rows a = {a_data, a_norms, a_count}, b = {b_data, b_norms, b_count};
    const long long b_start = 1LL * blockIdx.x * TILE, column = b_start + threadIdx.x % 32 * B_ROWS;
    for (long long a_start = blockIdx.y * TILE; a_start < a_count; a_start += gridDim.y * TILE) {
        real values[A_ROWS][B_ROWS];
        compute_values(a, a_start, b, b_start, depth, values);
        const long long row = a_start + threadIdx.x / 32 * A_ROWS;
        #pragma unroll
        for (int i = 0; i < A_ROWS; i++) {
            #pragma unroll
            for (int j = 0; j < B_ROWS; j++) {
                if (row + i < a_count && column + j < b_count)
                    out[(row + i) * b_count + column + j] = values[i][j];
            }
        }
    }
}

// Fill `partial_sums`, of shape (gridDim.y * WARPS, OUTPUTS, b_count), with terms whose sum over
// the first axis is a_coef^T k(a, b). There are no atomics, so the result is deterministic.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
sum_tiles(
    const real* a_data, const real* a_norms, const real* b_data, const real* b_norms,
    long long a_count, long long b_count, int depth,
    const real* a_coef, double* partial_sums
) {
    const Rows a = {a_data, a_norms, a_count}, b = {b_data, b_norms, b_count};
    const long long b_start = 1LL * blockIdx.x * TILE, column = b_start + threadIdx.x % 32 * B_ROWS;
    double totals[OUTPUTS][B_ROWS] = {};
    for (long long a_start = blockIdx.y * TILE; a_start < a_count; a_start += gridDim.y * TILE) {
        real values[A_ROWS][B_ROWS];
        compute_values(a, a_start, b, b_start, depth, values);
        const long long row = a_start + threadIdx.x / 32 * A_ROWS;
        #pragma unroll
        for (int output = 0; output < OUTPUTS; output++) {
            real sums[B_ROWS] = {};
            #pragma unroll
            for (int i = 0; i < A_ROWS; i++) {
                const real coef = row + i < a_count ? a_coef[(row + i) * OUTPUTS + output] : 0;
                #pragma unroll
                for (int j = 0; j < B_ROWS; j++) sums[j] += coef * values[i][j];
            }
            #pragma unroll
            for (int j = 0; j < B_ROWS; j++) totals[output][j] += sums[j];
        }
    }
    const long long part = blockIdx.y * WARPS + threadIdx.x / 32;
    #pragma unroll
    for (int output = 0; output < OUTPUTS; output++) {
        #pragma unroll
        for (int j = 0; j < B_ROWS; j++) {
            if (column + j < b_count)
                partial_sums[(part * OUTPUTS + output) * b_count + column + j] = totals[output][j];
        }
    }
}
