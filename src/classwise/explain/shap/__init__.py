"""SHAP values (Lundberg and Lee, 2017): each column's additive effect on a probability."""
