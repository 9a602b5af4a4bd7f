"""The docstring text that several estimators share.

A class's docstring includes it through the placeholders `$parameters` and `$..._attributes`.
"""

from dataclasses import fields
from string import Template
from typing import Any

# In the order in which `help` shows them.
_PARAMETERS = {
    "C": """\
C : float or list of float, default=$default
    The weight of the loss on the other classes' rows, which a plane pushes away to f = 1. A larger
    C fits the training rows more closely. A list gives a value for each class's plane, in the
    order of `classes_`.""",
    "C_own": """\
C_own : float or list of float, default=$default
    The cost of a row of a plane's own class that lies outside the plane's tube. None means the
    same as `C`. A list gives a value for each class's plane.""",
    "epsilon": """\
epsilon : float, default=$default
    Half the width of the tube around each plane. A row of the plane's own class costs nothing
    while its f is between `-epsilon` and `epsilon`.""",
    "alpha": """\
alpha : float, default=$default
    The weight α of the ridge penalty. It must be positive, and a larger value gives a smoother
    model.""",
    "kernel": """\
kernel : str or callable, default=$default
    The kernel k(x, z). It is one of:

    - "rbf", which is exp(−γ‖x − z‖²);
    - "linear", which is x·z;
    - "poly", which is (γ x·z + coef0) to the power `degree`;
    - "laplacian", which is exp(−γ‖x − z‖₁);
    - "exponential", which is exp(−γ‖x − z‖₂);
    - "precomputed", for an X that holds each row's kernel values with the training rows;
    - a function that takes two arrays of rows and returns their kernel matrix.""",
    "gamma": """\
gamma : {"scale", "auto"} or float, default=$default
    The γ of the kernel. A larger γ gives a less smooth model. As in `SVC`, "scale" is
    `1 / (n_features * X.var())` and "auto" is `1 / n_features`. Linear, precomputed and callable
    kernels ignore it.""",
    "degree": """\
degree : int, default=$default
    The degree of the "poly" kernel. Other kernels ignore it.""",
    "coef0": """\
coef0 : float, default=$default
    The constant term of the "poly" kernel. Other kernels ignore it.""",
    "kernel_map": """\
kernel_map : {"implicit", "empirical"}, default=$default
    How the kernel turns a row x into features φ(x). "implicit" is the usual kernel trick, as in
    `SVC`. "empirical" takes the row's kernel values with the training rows as its features, as
    many papers do. That is a different model. For a twin model on n rows, it needs n² memory and
    n³ time unless `n_landmarks` is set. A linear kernel ignores this.""",
    "n_landmarks": """\
n_landmarks : int, default=$default
    Approximate the kernel from this many points, so that time grows only in proportion to the
    number of rows. With the implicit map this is the Nyström method, and with the empirical map
    the reduced kernel. With `multi_class="ovo"`, each pair of classes gets this many. None uses
    the exact kernel, and a linear kernel ignores this. See docs/size.md.""",
    "n_directions": """\
n_directions : int, default=$default
    The number of orthogonal directions w to find for each class. Each is fitted after the earlier
    ones have been projected out of the rows. With more than one, they have unit length,
    `transform` gives more features, a row's distance is the norm of its projections, and
    `objective_` is that of the first direction. After a w that is zero, the rest are zero too.""",
    "decision": """\
decision : {"auto", "distance", "signed"}, default=$default
    How the planes select a class. "distance" is the paper's rule, the nearest plane. "signed" drops
    the absolute value from that distance; it fails where the classes cross, and needs
    `n_directions=1` in a model that has that parameter. "auto" is the paper's rule unless the
    classes are imbalanced and a fitted offset is more accurate. See docs/twin-models.md.""",
    "class_weight": """\
class_weight : dict or "balanced", default=$default
    A factor on the losses of each class's rows, as `{label: weight}`. As in `SVC`, "balanced"
    makes it inversely proportional to the class's size. None gives every class a weight of 1.""",
    "outlier_scale": """\
outlier_scale : float, default=$default
    Limit the influence of mislabelled rows. With a value σ, the model is fitted again up to ten
    times, with each row's weight multiplied by exp(−z²/σ²), where z is the row's largest margin
    violation. `objective_` is that of the last fit. Try 1 to 2. None fits once.""",
    "multi_class": """\
multi_class : {"ovo", "ovr"}, default=$default
    How more than two classes are handled. "ovo" fits each pair of classes, as `SVC` does, with
    `gamma="scale"` computed once from all the rows. The pairs vote, and their summed scores break
    ties. "ovr" fits each class against all the rest, which gives fewer but larger problems.""",
    "solver": """\
solver : {"auto", "sor"}, default=$default
    "auto" chooses a method from the model and the shape of the data, and `solver_` names it.
    "sor" is successive over-relaxation, the method of the papers. It reaches the same optimum
    more slowly, and takes no GPU and no Dask array.""",
    "tol": """\
tol : float, default=$default
    The fit stops when its objective is within about this fraction of the minimum. That is not
    the meaning of `SVC`'s `tol`; docs/methods.md has the exact rule.""",
    "max_iter": """\
max_iter : int, default=$default
    A limit on the iterations for each plane. None iterates until the solver stalls. A
    fit that stops before it reaches `tol` gives a `ConvergenceWarning`.""",
    "precision": """\
precision : {"auto", "float32", "float64"}, default=$default
    The precision of the kernel values. "auto" takes float32, which is faster, unless there are
    few rows or rounding could matter.""",
    "memory": """\
memory : int or str, default=$default
    The working memory that a call may use, in bytes or as text such as "2GB". None is half of the
    machine's, container's or GPU's memory, divided among joblib's worker processes. Work that
    needs more raises an error that states the amount.""",
    "n_jobs": """\
n_jobs : int, default=$default
    The number of threads; -1 is one for each core. None takes as many as BLAS may use, which is
    every core unless joblib, threadpoolctl or the environment has set a limit.""",
    "device": """\
device : {"cpu", "cuda"}, default=$default
    Where to compute. "cuda" needs CuPy and an NVIDIA GPU; see docs/size.md.""",
    "random_state": """\
random_state : int, RandomState or None, default=$default
    Seeds the choice of landmarks and the solver's own random choices. An int gives the same
    model every time.""",
    "verbose": """\
verbose : bool, default=$default
    Whether to show a progress bar.""",
}

_MODEL_ATTRIBUTES = """\
objective_ : ndarray of shape (n_planes,)
    The value of each plane's objective at the solution.
n_iter_ : int
    The largest number of iterations that any plane took.
solver_ : str
    The method that fitted the model, as docs/methods.md names it.
n_features_in_ : int
    The number of columns seen in `fit`.
feature_names_in_ : ndarray of shape (n_features,)
    The names of those columns. It exists only if they were all strings.
predictor_ : Predictor
    The fitted planes in the package's internal form, which may change between releases."""

_CLASSIFIER_ATTRIBUTES = f"""\
classes_ : ndarray of shape (n_classes,)
    The sorted labels. A class whose rows have no weight is listed, but never predicted.
planes_ : list of tuple
    Each plane's own class and the class that it opposes, with the pairs in `SVC`'s order. A twin
    model has two planes for each pair, and a smooth model one. With `multi_class="ovr"` and more
    than two classes, each class has one plane, and None stands for all the rest.
coef_ : ndarray of shape (n_planes, n_features)
    Each plane's w. It exists only for a linear kernel. If a plane has several directions, the
    shape is (n_planes, n_directions, n_features).
intercept_ : ndarray of shape (n_planes,)
    Each plane's f at x = 0, with a column for each direction if there are several. It exists only
    for a linear kernel.
{_MODEL_ATTRIBUTES}"""

_TWIN_ATTRIBUTES = f"""\
decision_ : {{"distance", "signed", "offset"}}
    The decision rule in use. It is "offset" if `decision="auto"` replaced the paper's rule for at
    least one pair of classes.
decision_offsets_ : ndarray of shape (n_pairs,)
    The offset added to the margin of each pair of classes, or with `multi_class="ovr"` of each
    class. It is NaN where the rule has no offset.
{_CLASSIFIER_ATTRIBUTES}"""


def fill_docstring(cls: type[Any], template: str) -> str:
    """Substitute the shared text into the docstring `template` of the dataclass `cls`.

    `$parameters` becomes the entries of the parameters that `template` does not describe itself.
    """
    defaults = {field.name: repr(field.default).replace("'", '"') for field in fields(cls)}
    entries = [
        entry.replace("$default", defaults[name])
        for name, entry in _PARAMETERS.items()
        if name in defaults and f"\n{name} : " not in template
    ]
    return Template(template).safe_substitute(
        parameters="\n".join(entries),
        model_attributes=_MODEL_ATTRIBUTES,
        classifier_attributes=_CLASSIFIER_ATTRIBUTES,
        twin_attributes=_TWIN_ATTRIBUTES,
    )
