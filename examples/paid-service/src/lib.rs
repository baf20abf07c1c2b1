//! An example provider that sells text-stats and delayed-report.
