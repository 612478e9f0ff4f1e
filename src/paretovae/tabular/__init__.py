"""The components of the `ParetoVAE` estimator. docs/estimator.md describes the model.

| stage | modules |
|---|---|
| tables to floats | `validation`, `schema`, `columns` |
| marginal distributions | `marginal`, `histogram`, `tails`, `intervals` |
| constraints between columns | `rules`, `discovery` |
| dependence | `copula`, `selection`, `mixture`, `truncated_t`, `neural_copula`, `autoencoder` |
| joint distributions | `fitting`, `dense`, `sparse`, `storage` |
| held-out diagnostics | `diagnostics`, `report` |
"""
