"""The stored names of the plain models, and their migration from version 2."""

from twinsvm.fitted.learned import KnotGrid, LearnedExpansion
from twinsvm.fitted.member import Expansion, Member
from twinsvm.fitted.rule import DecisionRule, MarginOffsets
from twinsvm.io.model_file.record import Migration, Record, RecordFormat, rename_record
from twinsvm.kernels.kernel import Kernel

FORMATS = (
    RecordFormat("kernel", Kernel, ("kind", "gamma", "degree", "coef0")),
    RecordFormat(
        "expansion",
        Expansion,
        ("kernel", "basis", "coef", "segments", "columns", "offsets", "precision", "scale"),
    ),
    RecordFormat("knot_grid", KnotGrid, ("knots", "bounds")),
    RecordFormat(
        "learned_expansion",
        LearnedExpansion,
        ("grid", "warp", "effects", "basis", "coef", "offsets", "precision", "has_centres"),
    ),
    RecordFormat("member", Member, ("expansion", "rule")),
    RecordFormat(
        "decision_rule", DecisionRule, ("kind", "n_classes", "planes", "weight_norms", "offsets")
    ),
    RecordFormat("margin_offsets", MarginOffsets, ("kind", "margin_indices", "values")),
)


def _migrate_rule(record: Record) -> Record:
    renamed = rename_record("decision_rule", lengths="weight_norms")(record)
    return Record(renamed.name, renamed.fields | {"offsets": None})


def _migrate_tpmsvm(record: Record) -> Record:
    """Add the parameter `decision`, which the other twin models have always stored."""
    parameters = record["parameters"] | {"decision": "distance"}
    return Record(record.name, record.fields | {"parameters": parameters})


MIGRATIONS: dict[str, Migration] = {
    "Kernel": rename_record("kernel"),
    "Expansion": rename_record("expansion"),
    "Member": rename_record("member"),
    "Rule": _migrate_rule,
    "TPMSVM": _migrate_tpmsvm,
}
"""By the name of a version 2 record or estimator. The records within it are migrated first."""
