channels:
- conda-forge
dependencies:
- python=3.11.7
- pip<=23.2.1
- pip:
  - mlflow==3.19.0
  - numba==0.68.1
  - numpy==2.4.6
  - polars==2.2.0
  - pydantic==2.14.4
  - torch==2.13.0
name: mlflow-env
