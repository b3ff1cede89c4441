"""Small functions that between them use every op that graft translates."""

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.vision import ops as vision

IS_OLD = paddle.__version__.startswith("2")


def unary(self, x):
    y = x.abs() + 0.5
    z = paddle.tanh(x) * 0.9
    return [
        *(x.exp(), x.expm1(), x.sin(), x.cos(), z.tan(), x.erf(), x.sign(), x.square(), -x),
        *(x.floor(), x.ceil(), (x * 3).round(), (x * 3).trunc(), x.sinh(), x.cosh(), x.atan()),
        *(y.sqrt(), y.rsqrt(), y.log(), y.log2(), y.log10(), y.log1p(), y.reciprocal(), y**1.5),
        *(z.asin(), z.acos(), z.atanh(), x.asinh(), (y + 1).acosh()),
        *(x.log().isnan(), (1 / x.floor()).isinf(), x.log().isfinite()),
        paddle.scale(x, 3, 2, bias_after_scale=False),
        paddle.scale(x, x.max().reshape([1]), 2),
        *(x.clip(-0.5, 0.7), x.clip(min=0), x.clip(max=x.mean()), (x * 3).astype("int32")),
    ]


def activations(self, x):
    x = x * 3
    return [
        *(F.relu(x), F.relu6(x), F.sigmoid(x), F.silu(x), F.swish(x), F.mish(x), F.selu(x)),
        *(F.gelu(x), F.gelu(x, True), F.hardswish(x), F.hardsigmoid(x, 0.2, 0.4), F.elu(x, 0.5)),
        *(F.leaky_relu(x, 0.1), F.celu(x, 2.0), F.softplus(x, 2, 3), F.softsign(x)),
        *(F.hardtanh(x, -2, 1), F.log_sigmoid(x), F.tanhshrink(x), F.hardshrink(x)),
        *(F.softshrink(x), F.thresholded_relu(x), F.softmax(x, 1), F.log_softmax(x)),
        *(self.one(x), self.each(x), F.dropout(x, 0.3, training=False)),
        F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
    ]


def binary(self, x, y, i):
    j, a, b = i * 2 - 3, x > 0, y < 0.5
    return [
        *(x + y, x - y, x * y, x / y, x.maximum(y), x.minimum(y), x.abs() ** y, x % y),
        *((i - 7) % j, (i * 5 - 9) // (i + 2), (i + 1) * 2, i * 0.5, paddle.add_n([y, y * 2, y])),
        *(x >= y, x <= y, i == 2, i != j, paddle.where(a, x, y), paddle.atan2(y, y + 1)),
        *(a.logical_and(b), a.logical_or(b), a.logical_xor(b), a.logical_not()),
        *(i & j, i | j, i ^ j, ~i),
    ]


def reductions(self, x):
    return [
        *(x.sum(), x.sum([0, 2]), x.mean(-1, keepdim=True), x.mean(), x.max(1), x.min([1, 2])),
        *(x.prod(1), (x > 0).any(1), (x > -1).all(), (x > 0).sum(2), x.logsumexp(1)),
        *(x.amax(0), x.amin(1), x.argmax(1), x.argmin(), x.argmax(-1, True, "int32")),
        *(x.cumsum(1), x.cumsum(), x.cumprod(2), x.topk(3), x.topk(2, 1, largest=False)),
        *(x.argsort(1), x.sort(descending=True), F.normalize(x), x.norm(1, axis=2)),
        *(x.norm("fro", axis=[1, 2]), x.norm(float("inf"), axis=1), x.var(1)),
    ]


def products(self, a, b, v):
    return [
        *(a @ b, paddle.matmul(b, a, True, True), a @ v, paddle.bmm(a, b), self.linear(b)),
        *(paddle.dot(v, v), paddle.einsum("nik,nkj->ij", a, b)),
        paddle.addmm(v[:3].reshape([1, 3]), a[0].reshape([4, -1]), b[0].reshape([-1, 3]), 0.5, 2.0),
    ]


def shapes(self, x):
    n, h = paddle.shape(x)[0], paddle.shape(x)[2]
    return [
        *(x.reshape([0, -1, 2]), x.reshape([n, 2, 2, h, -1]), x.reshape(paddle.shape(x).flip(0))),
        *(x.flatten(1), x.flatten(0, 2), x.transpose([0, 2, 3, 1]), x.unsqueeze([0, -1])),
        *(x[:, :1].squeeze(1), x[:, :1].squeeze([1]).squeeze([1]).sum(), x.tile([2, 1, 1])),
        *(x[:, :1].expand([2, n, 3, -1, -1]), x[:1].expand_as(x), x.flip([1, 3]), x.numel()),
        *(x.roll([1, -2], [1, 2]), x.roll(5), paddle.concat([x, x * 2], -1), paddle.assign(x)),
        *(paddle.stack([x, -x], 1), x.split(2, 1), x.split([1, -1, 1], 1), x.unbind(1)),
        *(
            paddle.unstack(x, 1),
            F.pixel_shuffle(x, 2),
            F.pixel_unshuffle(x[:, :, :4, :4].reshape([-1, 4, 4, 4]), 2),
            x.detach() + 1,
        ),
        *(F.channel_shuffle(x, 2), F.unfold(x, [2, 3], 2, 1), x.repeat_interleave(2, 1)),
        *(x.tril(1), x.triu(-1)),
    ]


def slices(self, x):
    h = paddle.shape(x)[2]
    y = x + 1
    y[:, 1:3, ::2] = 7.0
    z = x + 2
    z[0, :, 1:] = x[1, :, :-1]
    return [
        *(x[0], x[:, 1:-1, 2], x[..., 1:100], x[:, :, h // 2 :], x[:, :, ::2, 1::3], x[:, ::-1]),
        *(x[:, :, 5:1:-2], x[-1, None, :, -1], y, z, F.pad(x, [1, 2, 3, 0], value=2.0)),
        *(F.pad(x, [1, 2, 3, 0], "reflect"), F.pad(x, [1, 2, 3, 0], "replicate")),
        *(F.pad(x, [1, 2, 1, 0], "circular", data_format="NHWC"), F.pad(x, [0, 1] * 4)),
    ]


def indexing(self, x, i, j):
    rows, pairs = x[0], paddle.stack([i % 2, i], 1)
    updates = x[1, :1].tile([3, 1]) * paddle.arange(3, dtype="float32").unsqueeze(1)
    corner = rows[:, :4].reshape([4, 4])
    some = paddle.to_tensor([2, 0, 2])
    return [
        *(x.gather(i, 1), x.gather_nd(pairs), x.index_select(i, 2), x.take_along_axis(j, 2, False)),
        *(rows.index_sample(j[0]), self.table(j), F.one_hot(i, 5), x.masked_select(x > 0.3)),
        *((x > 0.5).nonzero(), rows.scatter(some, updates), rows.scatter(some, updates, False)),
        *(x.scatter_nd_add(pairs, x[0, :1].expand([paddle.shape(i)[0], -1])), x[:, i]),
        *(
            corner.put_along_axis(j[0, :, :1], corner[:, :1] * 2, 1),
            corner.put_along_axis(j[0], corner[:, :3], 1, "add", broadcast=False),
        ),
        *(x[x > 1], x.masked_fill(x > 0, 2.0), x[i % 2, i]),
        paddle.index_put(x, (i % 2, i), x[0, 0], True),
        paddle.index_put(x, (x > 1,), x.min().reshape([1])),
    ]


def creation(self, x):
    n, k = paddle.shape(x)[0], paddle.shape(x)[1]
    return [
        *(paddle.full([2, 3], 1.5), paddle.full([n, 2], 3, "int64"), paddle.zeros_like(x)),
        *(paddle.full(paddle.shape(x), x.max()), paddle.full_like(x, 2, "int32")),
        *(paddle.arange(k), paddle.arange(0.5, 3, 0.75, "float32"), paddle.linspace(-1, 2, 7)),
        *(paddle.eye(3, 4), paddle.meshgrid(x[0], x[:, 0]), paddle.to_tensor([[1.5, 2], [3, 4]])),
        *(paddle.to_tensor([2**40 + 1, -3]), paddle.full([2], float("-inf")).exp()),
    ]


def convolutions(self, x):
    return [
        *(
            self.plain(x),
            self.same(x),
            self.uneven(x),
            self.last(x.transpose([0, 2, 3, 1])),
            self.depthwise(x),
        ),
        *(self.line(x.flatten(2)), self.volume(x.unsqueeze(1)), self.up(x), self.up_each(x)),
    ]


def pools(self, x):
    return [
        *(F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 3, 2, ceil_mode=True), F.avg_pool2d(x, 2)),
        *(F.avg_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 3, 1, 1, exclusive=False)),
        *(F.avg_pool2d(x, 3, 2, ceil_mode=True), F.max_pool2d(x, 3, 2, "SAME")),
        *(F.avg_pool2d(x, 3, 2, 1, True, False), F.max_pool2d(x, 2, 2, return_mask=True)),
        *(F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, (3, 7)), F.max_pool1d(x[0], 2)),
        *(F.adaptive_avg_pool2d(x, (2, 2)), F.adaptive_max_pool2d(x, (3, 1))),
        *(F.max_pool2d(x, 2, data_format="NHWC"), F.avg_pool3d(x.unsqueeze(1), 2)),
    ]


def norms(self, x):
    y = x.transpose([0, 2, 3, 1])
    return [
        *(
            self.batch(x),
            self.last(y),
            self.flat(x.mean([2, 3])),
            self.layer(y.reshape([-1, 2, 2])),
        ),
        *(self.bare(y), self.group(x), self.instance(x)),
    ]


def resampling(self, x, grid):
    return [
        *(F.interpolate(x, scale_factor=2), F.interpolate(x, [5, 17])),
        *(F.interpolate(x, scale_factor=1.5), F.interpolate(x, paddle.shape(x)[2:] * 3)),
        F.interpolate(x, [paddle.shape(x)[3], 9], mode="bilinear"),
        F.interpolate(x, scale_factor=[0.7, 2], mode="bilinear"),
        F.interpolate(x, [11, 5], mode="bilinear", align_corners=True),
        F.interpolate(x, [11, 5], mode="bilinear", align_mode=1),
        F.interpolate(x, [11, 5], mode="bilinear", data_format="NHWC"),
        F.interpolate(x, [11, 15], mode="bicubic"),
        F.interpolate(x[0], [7], mode="linear", data_format="NCW"),
        F.interpolate(x.unsqueeze(1), [3, 9, 5], mode="trilinear", data_format="NCDHW"),
        *(F.grid_sample(x, grid), F.grid_sample(x, grid, "nearest", "border", False)),
    ]


def recurrent(self, x):
    lengths = paddle.arange(paddle.shape(x)[0]).astype("int32") + 2
    return [self.lstm(x), self.lstm(x, None, lengths), self.gru(x), self.rnn(x), self.plain(x)]


def boxes_of(numbers):
    corner = F.sigmoid(numbers[..., :2]) * 6
    return paddle.concat([corner, corner + F.sigmoid(numbers[..., 2:]) * 5], -1)


def detection(self, x, numbers):
    boxes = boxes_of(numbers)
    sizes = paddle.full([paddle.shape(x)[0], 2], 300, "int32") + paddle.to_tensor([0, 50], "int32")
    counts = paddle.stack([paddle.full([], 2, "int32"), paddle.shape(boxes)[0].astype("int32") - 2])
    anchors, variances = [10, 13, 16, 30], [0.1, 0.1, 0.2, 0.2]
    image = F.interpolate(x, scale_factor=4)
    return [
        vision.yolo_box(x, sizes, anchors, 2, 0.3, 8),
        vision.yolo_box(x, sizes, anchors, 2, 0.1, 16, False, scale_x_y=1.05),
        vision.roi_align(x[:2], boxes, counts, (2, 3), 0.9),
        vision.roi_align(x[:2], boxes, counts, 2, 1.0, 2, False),
        vision.nms(boxes, 0.2),
        vision.prior_box(x, image, [4.0], [9.0], [2.0], flip=True, clip=True),
        vision.prior_box(
            x, image, [3.0, 5.0], [6.0, 9.0], [1.0, 3.0], min_max_aspect_ratios_order=True
        ),
        vision.box_coder(boxes, variances, numbers.tile([2, 1, 1]), "decode_center_size", False),
        vision.box_coder(boxes, boxes / 9, numbers.tile([2, 1, 1]), "decode_center_size"),
        self.deform(x, x[:, :8, 1:, 1:], F.sigmoid(x[:, 8:12, 1:, 1:])),
    ]


def old_op(kind, inputs, outputs, **attributes):
    """One that Paddle 2 runs, but has no function for. `outputs` has the type of each."""
    helper = paddle.base.layer_helper.LayerHelper(kind)
    results = {name: helper.create_variable_for_type_inference(outputs[name]) for name in outputs}
    helper.append_op(type=kind, inputs=inputs, outputs=results, attrs=attributes)
    return list(results.values())


def older_ops(self, x, w):
    one, two = {"Out": "float32"}, {"Out": "float32", "XShape": "float32"}
    return [
        old_op("matmul", {"X": x, "Y": x}, one, transpose_X=True, alpha=0.5),
        old_op("mul", {"X": x, "Y": w}, one, x_num_col_dims=2),
        old_op("flatten2", {"X": x}, two, axis=2)[0],
        old_op("shuffle_channel", {"X": x}, one, group=2),
    ]


def arrays(self, x):
    """These are used by hand, where `lists` has them from a Python list."""
    i = paddle.zeros([1], "int64")
    array = paddle.tensor.array_write(x, i)
    array = paddle.tensor.array_write(x * 2, i + 1, array)
    array = paddle.tensor.array_write(x * 3, i, array)
    total, count = paddle.zeros_like(x), paddle.zeros([1])
    # Outside a loop, Paddle 3 forgets to save what is done in place.
    while i < 2:
        paddle.assign(total + paddle.tensor.array_read(array, i), total)
        paddle.increment(count, 2)
        i = i + 1
    return total * i.astype("float32"), count + i.astype("float32")


def rarer_ops(self, x, i):
    rows, steps = x[0, 0], paddle.to_tensor([-1.0, 0.0, 0.5, 2.0])
    theta = x[:, 0, :2, :3].reshape([-1, 2, 3])
    return [
        *(paddle.lerp(x, x * x, 0.3), paddle.mv(rows, rows[0]), paddle.logit(F.sigmoid(x), 0.2)),
        *(F.maxout(x, 2), F.temporal_shift(paddle.concat([x, -x, x * 2]), 3), F.sequence_mask(i)),
        *(F.sequence_mask(i, 5, "float32"), paddle.searchsorted(steps, x.round(), right=True)),
        *(paddle.searchsorted(steps, x.round()), paddle.unique(i, True, True, True)),
        paddle.index_add(x, paddle.to_tensor([1, 3, 1]), 1, x[:, :3]),
        F.affine_grid(theta, paddle.shape(x), False),
        *([] if IS_OLD else [paddle.incubate.nn.functional.swiglu(x, -x), x[:, 3:-1:-1]]),
        *(F.avg_pool2d(x[:, :, :2], [3, 2]), F.max_pool2d(x[:, :, :2], [3, 2])),
        *(F.interpolate(x, scale_factor=f) for f in (0.3, 0.6, 1.2, 1.7)),
    ]


def multiclass_nms(boxes, scores, **attributes):
    """Paddle has no public function for this op, so PaddleDetection also adds it by hand."""
    if paddle.in_dynamic_mode() or not IS_OLD:
        return paddle._C_ops.multiclass_nms3(boxes, scores, None, *attributes.values())
    types = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    return old_op("multiclass_nms3", {"BBoxes": boxes, "Scores": scores}, types, **attributes)


def suppression(self, numbers, scores):
    boxes, scores = boxes_of(numbers), F.sigmoid(scores)
    return [
        multiclass_nms(
            boxes,
            scores,
            score_threshold=least,
            nms_top_k=most,
            keep_top_k=kept,
            nms_threshold=0.3,
            normalized=normalized,
            nms_eta=1.0,
            background_label=background,
        )
        for least, most, kept, normalized, background in [
            (0.4, 6, 5, True, -1),
            (0.3, -1, -1, False, 0),
        ]
    ] + [
        vision.matrix_nms(boxes, scores, 0.3, 0.2, 6, 9, return_index=True),
        vision.matrix_nms(boxes, scores, 0.3, 0.2, -1, -1, True, 2.0, -1, False, True),
    ]


def control(self, x):
    if x[0, 0] > 0:  # noqa: SIM108
        y = self.linear(x)
    else:
        y = x - 1
    rounds = paddle.zeros([1], "int64")
    while y.abs().sum() < 100:
        y = y * 2 if y[0, 1] > 1 else y * 3 + 0.5
        rounds += 1
    if x[0, 0] <= 0:
        y = y + self.linear(y)
    return y, rounds


def lists(self, x):
    state = paddle.zeros([paddle.shape(x)[0], 3])
    steps = []
    for i in range(paddle.shape(x)[1]):
        state, _ = self.cell(x[:, i], state)
        steps.append(state)
    return paddle.stack(steps, 1), paddle.concat(steps), steps[1]


def case(forward, *specs, **layers):
    """The function gets a layer that has these, and then the inputs."""

    def make():
        layer = type(forward.__name__, (nn.Layer,), {"forward": forward})()
        layer.spare = nn.PReLU()  # Without a parameter, Paddle 2 cannot save a constant.
        for name, make_part in layers.items():
            setattr(layer, name, make_part())
        return layer

    return forward.__name__, (make, specs)


CASES = dict(
    [
        case(unary, "n,k"),
        case(activations, "n,4,k", one=nn.PReLU, each=lambda: nn.PReLU(4)),
        case(binary, "n,1,k", "3,k", "int64 n,k"),
        case(reductions, "n,4,k"),
        case(products, "n,4,k", "n,k,3", "k", linear=lambda: nn.Linear(3, 6)),
        case(shapes, "n,4,h,w"),
        case(slices, "n,4,h,w"),
        case(
            indexing,
            "n,4,k",
            "int64 k",
            "int64 n,4,3",
            table=lambda: nn.Embedding(4, 6, padding_idx=2),
        ),
        case(creation, "n,k"),
        case(
            convolutions,
            "n,4,h,w",
            plain=lambda: nn.Conv2D(4, 6, 3, (2, 1), (1, 2), groups=2),
            same=lambda: nn.Conv2D(4, 6, (4, 3), 2, "SAME"),
            uneven=lambda: nn.Conv2D(4, 3, 3, 1, [0, 1, 2, 3], 2, bias_attr=False),
            last=lambda: nn.Conv2D(4, 6, 3, data_format="NHWC"),
            depthwise=lambda: nn.Conv2D(4, 4, 3, 1, 1, groups=4),
            line=lambda: nn.Conv1D(4, 3, 3, 2, 1),
            volume=lambda: nn.Conv3D(1, 3, 2, 1, 1),
            up=lambda: nn.Conv2DTranspose(4, 6, 3, 2, 1, 1),
            up_each=lambda: nn.Conv2DTranspose(4, 4, 4, 2, 1, groups=4),
        ),
        case(pools, "n,4,h,w"),
        case(
            norms,
            "n,4,h,w",
            batch=lambda: nn.BatchNorm2D(4, epsilon=0.001),
            last=lambda: nn.BatchNorm2D(4, data_format="NHWC"),
            flat=lambda: nn.BatchNorm1D(4),
            layer=lambda: nn.LayerNorm([2, 2]),
            bare=lambda: nn.LayerNorm(4, weight_attr=False, bias_attr=False),
            group=lambda: nn.GroupNorm(2, 4),
            instance=lambda: nn.InstanceNorm2D(4),
        ),
        case(resampling, "n,4,h,w", "n,3,5,2"),
        case(
            recurrent,
            "n,k,4",
            lstm=lambda: nn.LSTM(4, 6, 2, "bidirect"),
            gru=lambda: nn.GRU(4, 5, 2, time_major=True),
            rnn=lambda: nn.SimpleRNN(4, 3, 1, "bidirect", activation="relu"),
            plain=lambda: nn.SimpleRNN(4, 3),
        ),
        case(detection, "n,14,h,w", "k,4", deform=lambda: vision.DeformConv2D(14, 3, 2)),
        case(suppression, "n,w,4", "n,3,w"),
        case(control, "n,4", linear=lambda: nn.Linear(4, 4)),
        case(lists, "n,k,4", cell=lambda: nn.GRUCell(4, 3)),
        case(rarer_ops, "n,4,h,w", "int64 k"),
        case(arrays, "n,4"),
        *([case(older_ops, "n,4,2,3", "6,5")] if IS_OLD else []),
    ]
)
