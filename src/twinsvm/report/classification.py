"""The sections of a classification report."""

from twinsvm.auto.assessment.result import ClassificationAssessment
from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.plot import style
from twinsvm.report import class_figures, class_tables
from twinsvm.report.effects import select_plotted_classes
from twinsvm.report.perturbation import HeldOutData


def build_classification_context(
    model: TableEstimator, result: ClassificationAssessment, data: HeldOutData
) -> dict[str, object]:
    """Return the variables of the template classification.html."""
    names, threshold = model.class_names, model.decision_threshold
    aucs = class_tables.compute_class_aucs(result)
    return {
        "names": names,
        "costs": result.metric_spec.format_costs(names),
        "classes": class_tables.build_class_rows(result, aucs),
        "confusion": class_tables.build_confusion_rows(result),
        "top_errors": class_tables.find_top_errors(result),
        "threshold": threshold,
        "thresholds": class_tables.build_threshold_rows(result, threshold),
        "fold_threshold_range": threshold is not None and result.format_threshold_range(threshold),
        "curves": class_figures.draw_curves(result, names, aucs, threshold),
        "calibration": class_figures.draw_calibration(result),
        "view": class_figures.draw_view(data, result),
        "suspects": class_tables.find_suspects(result),
        "effect_legend": [
            (code, style.get_colour(index), style.GLYPHS[index])
            for index, code in enumerate(select_plotted_classes(result))
        ],
    }
