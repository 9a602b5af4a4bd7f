"""The HTML report of a trained model."""

from twinsvm.report.page import write_report

__all__ = ["write_report"]
