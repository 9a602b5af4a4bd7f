"""Every measured threshold that the planner's choices depend on.

`benchmarks/shortcuts.py` measures the savings that are quoted as percentages; these are from two
cores of an AMD EPYC. The constants that tune one algorithm's own steps are beside that algorithm.
"""

# ---- Loading the rows ----

THREADED_ROWS = 400
"""Up to this many rows, two threads are slower than one."""
MERGED_VALUES = 2**23
"""Merging identical rows copies X. Above this many values (64 MB), a streaming model skips it."""
PRODUCTS_COLUMNS, PRODUCTS_ROWS = 40, 6000
"""From this many columns, and up to this many rows (144 MB), RBF kernels of several γ share the
rows' inner products. That saves 29% of a search on 784 columns."""

# ---- Precision ----

FLOAT64_ROWS, FLOAT64_VALUES = 1000, 2**20
"""Up to this many rows and values of X, a fit takes milliseconds, so float32 gains nothing."""
FLOAT64_TOL = 1e-5
"""Below this tol, float32 rounding of the kernel is visible in the objective."""
MAX_FLOAT32_ERROR = 5e-3
"""The maximum error that float32 may add to f, whose margin is 1."""
MIN_KERNEL_VARIATION = 1e-4
"""If kernel values vary by less than this, float32 keeps under three digits of the variation."""

# ---- A linear kernel ----

NEWTON_COLUMNS = 256
"""Up to this many columns, the d × d Newton system costs little relative to a pass over X."""
COMPILED_VALUES, BATCH_VALUES = 2**21, 2**18
"""Up to the first number of values in a plane's rows (16 MB), Newton's method is compiled, with one
plane per thread. That saves 92% on 26 classes. Above it, the threads share each plane. A compiled
call takes several planes, up to the second number of values."""
DENSIFIED_VALUES = 2**16
"""Sparse rows whose dense copy has up to this many values (512 kB) use the compiled dense solvers.
On so few, the overhead of SciPy's sparse operations dominates an uncompiled solve."""
DIRECT_COLUMNS = 1200
"""Up to this many dense features, factorising the Newton system beats conjugate gradients."""
SMALL_DUAL_ROWS = 1500
"""Up to this many rows, their matrix of inner products takes at most 18 MB."""
SLOW_DESCENT_C, ELIMINATED_SPARSE_ROWS = 30, 8000
"""Above this C, coordinate descent converges slowly on squared losses. Up to this many sparse rows
(512 MB) are then eliminated, and more are solved by Newton's method."""
LINEAR_KERNEL_PROBLEMS = 20
"""From this many small linear problems, solving their kernel duals amortises loading the compiled
code. That saves 89% on 26 classes, since Newton's method takes milliseconds on any plane."""
FREE_BIAS_DUAL_ROWS = 500
"""A free bias takes several uncompiled Newton solves, so up to this many rows even one problem is
solved as a kernel dual. At C = 1 that is 4 to 50 times faster on 40 to 300 rows, and about as fast
on 1,400."""
VANISHING_DUAL_DIAGONAL = 500
"""Above this mean ‖x‖², rounding error in a dual objective hides that w = 0 is optimal."""
LINEAR_KERNEL_MAX_WORK = {"general": 2e7, "smooth": 5e8}
"""The C·‖x‖²·rows^1.5 at which the two methods tie on the letter data set, by problem form."""

# ---- An exact kernel ----

ALWAYS_STORED_ROWS, REUSED_WORKSPACE_ROWS = 1536, 2048
"""The first is three working sets, which would compute most of the matrix anyway. Class pairs reuse
one workspace, so their matrices are stored up to the second, which is about the cache size. That
saves 48% on ten classes of 8,500 rows and 64 columns."""
CENTRED_MATRIX_BYTES = 1e8
"""Up to this size, centred planes store their matrix. That saves 30% on 4,000 rows, and nothing on
6,000 (144 MB)."""
CACHED_VALUE_NS = 4.0
"""Storing a value in newly allocated memory takes up to 4 ns, so only slower ones are cached."""
REUSED_MODELS, REUSED_MATRIX_BYTES = 3, 3e8
"""A path of this many models reads a matrix often enough to store it, up to this size."""
SMALL_PAIR_ROWS, BLOCK_ROWS = 700, 512
"""If the mean class pair has fewer rows than the first, a matrix per pair costs more in Python than
in arithmetic. There is then a matrix per pair of class blocks, each of about the second number of
rows. That saves 93% on 200 classes."""
BATCHED_ROWS, BATCH_WORK = 6000, 8e6
"""Planes of up to this many rows are solved in compiled calls, each of up to this Σ rows², which is
a few milliseconds per step."""
CLASS_BLOCK_BYTES = 2.5e8
"""Up to this size, the pairs of a radial kernel in float32 share blocks of its matrix. That halves
a fit on 10 or 26 classes of the letter data set."""
CLASS_SQUARES_NS, PRODUCTS_NS = 1.0, 1.2
"""From these costs per value, copying it from a class's diagonal block, or deriving it from an
inner product, is faster than computing it. The first saves 51% on ten classes of 784 columns."""
DIRECT_EMPIRICAL_ROWS = 400
"""With as many features as rows, conjugate gradients are faster from about this many rows."""
ACTIVE_SET_PLANES, ACTIVE_SET_ROWS = 3, 1300
"""From this many smooth planes on the empirical map, of up to this many rows each, Newton's method
is compiled, with one plane per thread. Larger planes usually have too many rows with a loss."""
ACTIVE_SET_SINGLE_ROWS = 256
"""From this many rows up to `LBFGS_ROWS`, so is a single plane's, which saves 30% to 75% on 300
rows. Its kernel values load Numba in any case."""
LBFGS_ROWS = 400
"""Above this many rows, L-BFGS is faster than Newton on a smooth model with the empirical map."""
LBFGS_MAX_C = {"ridge": 1e4, "potential": 200}
"""Above this C, L-BFGS needs a preconditioner of nearly full rank. On 1,500 rows with a ridge, it
is faster than Newton at C = 1,000 and slower at 100,000. With a potential it is faster at 10,
slightly slower at 100 and much slower at 1,000."""
LBFGS_STIFF_C, LBFGS_MIN_TOL = 30, 2e-6
"""Above this C, a few rows on the margin can stall L-BFGS for several steps; at C = 1,000 it stops
20 times `tol` above the minimum. So its `tol` decreases in proportion, down to float32's limit."""
VARIANCE_IN_16_BITS, MAX_ROUNDING_FRACTION = 2e-11, 0.1
"""Rounding a radial kernel to 16 bits increases a smooth objective, relatively, by about this
variance times C·rows. L-BFGS caches 16-bit values if that is within this fraction of `tol`. That
saves half of their memory."""
MIN_PRECONDITIONER_RANK = 64
"""A fit is rejected if the memory budget does not allow L-BFGS this rank."""

# ---- Landmarks ----

WHITENED_ROWS_PER_LANDMARK = 24
"""With fewer rows than this, all are in the Hessian, and it is cheaper to whiten each row once."""
SAMPLED_HESSIAN_FEATURES = 200
"""From this many features, a Hessian over all rows costs more than the passes that it saves. Below
it, sampling makes a fit on three columns 40% slower."""

# ---- Threads ----

SERIALISED_ROWS, SERIALISED_VALUES = 30_000, 500_000
"""Below both, Newton's method is mostly small NumPy calls. Running one such solve at a time saves
25% of a search on 1,000 rows."""
CONCURRENT_FACTORISATION_ROWS = 6000
"""A larger factorisation occupies every thread, so its planes are solved one at a time."""
MIN_BATCHES = 8
"""The number of batches to distribute among the threads, if there are that many planes."""
MAX_CONCURRENT_PLANES = 16
"""On one large matrix. Each plane gathers rows into up to 1/40 of the budget."""
