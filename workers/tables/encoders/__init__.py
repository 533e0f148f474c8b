"""Raw columns in, features out. The API process uses this package, so it loads no Dask or torch."""
