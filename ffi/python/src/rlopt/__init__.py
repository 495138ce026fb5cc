"""Runs .rlopt models on NumPy arrays, with the same library that a C program links.

```python
model = rlopt.Model("model.rlopt")
scores = model.run({"x": [1.5, 2], "n": 3})["scores"]
```
"""

from . import _capi
from ._model import Error, Model, Tensor

__all__ = ["Error", "Model", "Tensor"]
__version__: str = _capi.library.rlopt_version().decode()
