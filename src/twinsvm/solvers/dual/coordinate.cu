// Greedy coordinate descent inside one working set; coordinate.py states the problem.
// Thread t owns the coordinates t, t + THREADS, ... (EACH of them). REAL is the kernel's type.

typedef REAL real;
constexpr int WARPS = THREADS / 32, INDEX_MASK = 4095;
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)

struct Row { double lower, upper, epsilon, rho; };

__device__ Row load_row(const double* table, int size, int i) {
    return {table[size + i], table[2 * size + i], table[3 * size + i], table[4 * size + i]};
}

__device__ double maximise_coordinate(double slope, double curvature, Row row) {
    slope -= fmin(fmax(slope, -row.epsilon), row.epsilon);
    return fmin(fmax(slope / fmax(curvature + row.rho, 1e-100), row.lower), row.upper);
}

__device__ double compute_gain(double old, double theta, double slope, Row row) {
    return (theta - old) * (slope - 0.5 * row.rho * (theta + old))
         - row.epsilon * (fabs(theta) - fabs(old));
}

__device__ void compute_kkt_interval(double theta, Row row, real& high, real& low) {
    const double base = row.rho * theta;
    high = theta < row.upper ? base + (theta >= 0 ? row.epsilon : -row.epsilon) : INFINITE;
    low = theta > row.lower ? base + (theta > 0 ? row.epsilon : -row.epsilon) : -INFINITE;
}

__device__ int reduce_warp_max(int value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(~0u, value);
#else
    for (int lane = 16; lane; lane /= 2) value = max(value, __shfl_xor_sync(~0u, value, lane));
    return value;
#endif
}

__device__ double reduce_block_sum(double value) {
    __shared__ double partial[WARPS];
    for (int lane = 16; lane; lane /= 2) value += __shfl_xor_sync(~0u, value, lane);
    __syncthreads();
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    double total = 0;
    for (int warp = 0; warp < WARPS; warp++) total += partial[warp];
    return total;
}

// `state` holds the loss table, u, the residuals and theta, then one slot for the dual's increase.
extern "C" __global__ void __launch_bounds__(THREADS)
greedy(const real* __restrict__ K, double* state, int size,
       double target_gap, double tol, int max_steps) {
    const double *table = state, *all_u = state + 5 * size;
    double* theta = state + 7 * size;
    __shared__ int warp_best[WARPS];
    __shared__ real step;
    real u[EACH], residual[EACH], high[EACH], low[EACH], scale[EACH];
#pragma unroll
    for (int k = 0; k < EACH; k++) {
        const int j = min(k * THREADS + (int)threadIdx.x, size - 1);
        const Row row = load_row(table, size, j);
        u[k] = all_u[j];
        residual[k] = state[6 * size + j];
        compute_kkt_interval(theta[j], row, high[k], low[k]);
        scale[k] = rsqrt(fmax(K[j * size + j] + 2.0 * u[k] + row.rho, 1e-12));
    }
    double increase = 0;
    const int interval = size / 8 + 8;
    for (int update = 1; update <= max_steps; update++) {
        int best = 0;
#pragma unroll
        for (int k = 0; k < EACH; k++) {
            const int j = k * THREADS + threadIdx.x;
            const float score = fmax(residual[k] - high[k], low[k] - residual[k]) * scale[k];
            if (j < size) best = max(best, (__float_as_int(score) & ~INDEX_MASK) | j);
        }
        best = reduce_warp_max(best);
        if (threadIdx.x % 32 == 0) warp_best[threadIdx.x / 32] = best;
        __syncthreads();
        best = reduce_warp_max(warp_best[threadIdx.x % WARPS]);
        if (best <= INDEX_MASK) break;
        if (update % interval == 0) {
            double gap = 0;
#pragma unroll
            for (int k = 0; k < EACH; k++) {
                const int j = k * THREADS + threadIdx.x;
                if (j >= size) continue;
                const Row row = load_row(table, size, j);
                const double maximiser = maximise_coordinate(residual[k], 0, row);
                gap += compute_gain(theta[j], maximiser, residual[k], row);
            }
            if (reduce_block_sum(gap - tol * increase) <= target_gap) break;
        }
        // Every thread fetches its part of row i while the owner of i computes the step.
        const int i = best & INDEX_MASK;
        const real shift = all_u[i];
        real column[EACH];
#pragma unroll
        for (int k = 0; k < EACH; k++)
            column[k] = K[i * size + min(k * THREADS + (int)threadIdx.x, size - 1)];
#pragma unroll
        for (int k = 0; k < EACH; k++) {
            if (i != k * THREADS + threadIdx.x) continue;
            const Row row = load_row(table, size, i);
            const double old = theta[i], slope = residual[k];
            const double curvature = fmax((double)(column[k] + 2 * u[k]), 0.0);
            const double next = maximise_coordinate(slope + curvature * old, curvature, row);
            step = next - old;
            theta[i] = next;
            increase += compute_gain(old, next, slope, row)
                      - 0.5 * curvature * (next - old) * (next - old);
            compute_kkt_interval(next, row, high[k], low[k]);
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < EACH; k++) residual[k] -= step * (column[k] + (u[k] + shift));
    }
    increase = reduce_block_sum(increase);
    if (threadIdx.x == 0) state[8 * size] = increase;
}
