"""Override an estimator's plan, so that a test reaches a large problem's solvers with few rows."""

from dataclasses import fields, replace

import pytest

from twinsvm import GEPSVM, IPTSVM, LSTSVM, NHSVM, RSSVM, SSVM, TBSVM, TPMSVM
from twinsvm.solvers.interface import Algorithm
from twinsvm.training.planning.plan import (
    DualBatchConfig,
    DualConfig,
    EmpiricalBatchConfig,
    EmpiricalConfig,
    Plan,
    PrimalBatchConfig,
    PrimalConfig,
)
from twinsvm.training.planning.planner import make_plan

one_model_per_plan = pytest.mark.parametrize(
    "model", [GEPSVM, IPTSVM, LSTSVM, NHSVM, RSSVM, SSVM, TBSVM, TPMSVM]
)
"""For slow tests: each other classifier differs from one of these only in its losses or bias."""
CONFIG_TYPES = {
    "PAIRS WORKING_SETS ELIMINATION SPARSE_DUAL SOR": (DualConfig, DualBatchConfig),
    "PROXIMAL_NEWTON NEWTON_ARMIJO HALF_QUADRATIC LANCZOS": (PrimalConfig, PrimalBatchConfig),
    "ACTIVE_SET LBFGS": (EmpiricalConfig, EmpiricalBatchConfig),
}
CONFIG_TYPES = {
    Algorithm[name]: types for names, types in CONFIG_TYPES.items() for name in names.split()
}


def get_field_names(*record_types):
    return {field.name for record_type in record_types for field in fields(record_type)}


def override_planner(estimator, planner):
    """Make an estimator use `planner` in place of `make_plan`."""

    def build_spec(*arguments):
        return replace(type(estimator)._build_spec(estimator, *arguments), planner=planner)

    estimator._build_spec = build_spec
    return estimator


def override_plan(estimator, solver=None, **changes):
    """Change fields of the usual plan or of its configs.

    `solver` and `batch_size` select the config's type, and fields of the other types are dropped.
    """
    assert changes.keys() <= get_field_names(
        Plan, DualBatchConfig, PrimalBatchConfig, EmpiricalConfig
    )

    def build_record(record_type, values):
        return record_type(**{k: values[k] for k in values.keys() & get_field_names(record_type)})

    def override_config(config):
        values = vars(config) | changes | {"algorithm": solver or config.algorithm}
        config_type = CONFIG_TYPES[values["algorithm"]][bool(values.get("batch_size"))]
        return build_record(config_type, values)

    def make_overridden_plan(*arguments):
        plan = make_plan(*arguments)
        configs = {size: override_config(config) for size, config in plan.configs.items()}
        return build_record(Plan, vars(plan) | changes | {"configs": configs})

    return override_planner(estimator, make_overridden_plan)


def override_statistics(estimator, **changes):
    """Plan for other `ProblemStatistics`, such as `model_count=100`."""
    return override_planner(
        estimator, lambda statistics, *rest: make_plan(statistics._replace(**changes), *rest)
    )
