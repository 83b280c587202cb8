"""A sub-layer's last projection, dropout, the residual sum and layer norm, as one op."""

import numpy as np

from autograd import is_grad_enabled
from autograd.backend import Array, Backward
from minitransformer.fast.cuda.arrays import FLOAT32, Gradients, dense, empty, product
from minitransformer.fast.cuda.launch import THREADS, WARPS, blocks_for, dropout_arguments, kernel, multiprocessors
from minitransformer.fast.cuda.linear import rounded
from minitransformer.layers.layer_norm import EPSILON

WIDEST = 1024  # a row and its gradients must fit in a warp's registers


def add_norm(
    x: Array,
    gain: Array,
    bias: Array | None,
    h: Array = None,
    W: Array = None,
    b: Array = None,
    *,
    p: float,
    key: int,
    dtype: np.dtype,
    epsilon: float = EPSILON,
) -> tuple[Array, Backward]:
    """LayerNorm(x + Dropout(y)), where y = h W + b, or is h itself if there is no W, or 0 if there is no h.

    Without a bias, it is RMSNorm.
    """
    (rows, d), x_dtype, dropout = x.shape, x.dtype, dropout_arguments(p, key)
    gain, has_y = dense(gain), h is not None
    y = dense(h) if has_y and W is None else None
    if W is not None:
        W, b, projected = rounded(dtype, W), None if b is None else dense(b), dense(h)
        y = product(projected, W, dtype)
    out = empty(rows, d, dtype)
    z, inverse_std = (empty(rows, d, dtype), empty(rows, 1, FLOAT32)) if is_grad_enabled() else (None, None)
    kernel("layer_norm.cu", "add_norm_forward", x_dtype, dtype, d)(
        *(blocks_for(rows, WARPS), THREADS),
        *(dense(x), y, b, gain, None if bias is None else dense(bias), out, z, inverse_std, rows, epsilon, *dropout),
    )

    def backward(dout: Array) -> list[Array | None]:
        gradients, dy = Gradients(6), empty(rows, d, dtype) if has_y else None
        if (dx := gradients.buffer(0, x_dtype)) is None:
            dx = gradients.returned[0] = empty(rows, d, x_dtype)
        dgain, dbias = gradients.sum_for(1, (d,)), None if bias is None else gradients.sum_for(2, (d,))
        db = None if b is None else gradients.sum_for(5, (d,))
        kernel("layer_norm.cu", "add_norm_backward", x_dtype, dtype, d)(
            *(min(blocks_for(rows, 2 * WARPS), 4 * multiprocessors()), THREADS),
            *(
                dense(dout),
                z,
                inverse_std,
                gain,
                dx,
                dy,
                dgain,
                dbias,
                db,
                gradients.returned[0] is None,
                rows,
                *dropout,
            ),
        )
        if W is None:
            gradients.returned[3] = dy
        else:
            gradients.add_product(3, dy, W.T, dtype)
            gradients.add_product(4, projected.T, dy, FLOAT32)
        return gradients.returned

    return out, backward
