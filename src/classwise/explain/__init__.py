"""Explanations: SHAP values, counterfactuals, partial dependence, rules and odds ratios."""
