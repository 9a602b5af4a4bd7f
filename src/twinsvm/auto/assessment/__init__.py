"""Scores on held-out rows."""

from twinsvm.auto.assessment.result import (
    Assessment,
    ClassificationAssessment,
    RegressionAssessment,
)

__all__ = ["Assessment", "ClassificationAssessment", "RegressionAssessment"]
