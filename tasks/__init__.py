"""The work, as plain typed functions that import neither Prefect nor MLflow."""
