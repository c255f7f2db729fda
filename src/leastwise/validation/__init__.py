"""Folds, scores, tuning, selection and nested assessment."""
