"""Estimators judged by simulation: th.study, th.estimator and th.design."""
