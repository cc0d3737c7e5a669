"""Many streams: the command line, Ray, Optuna, MLflow and reports."""
