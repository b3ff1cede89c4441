#include "inspect/conform/table.h"

#include <algorithm>

#include "base/error.h"
#include "ir/op.h"

namespace graft::conform {
namespace {

using enum DType;
using Dtypes = std::vector<DType>;
using Sizes = std::vector<Ints>;

// clang-format off
const Dtypes usual    = {f32, f16};
const Dtypes floats   = {f32, f16, bf16, f64};
const Dtypes integers = {i32, i8, i16, i64, u8, u16, u32, u64};
const Dtypes bitwise  = {i32, i8, i16, i64, u8, u16, u32, u64, boolean};
const Dtypes numbers  = {f32, f16, bf16, f64, i32, i8, i16, i64, u8, u16, u32, u64};
const Dtypes all      = {f32, f16, bf16, f64, i32, i8, i16, i64, u8, u16, u32, u64, boolean};
const Dtypes but_f32  = {f16, bf16, f64, i32, i8, i16, i64, u8, u16, u32, u64, boolean};

/// The first has room for each combination of special values, and the last takes several tasks.
const Sizes lengths  = {{2309}, {1}, {7}, {64}, {20'011}};
const Sizes planes   = {{13, 67}, {1, 1}, {16, 64}, {130, 3}, {9, 2051}};
const Sizes lines    = {{13, 67}, {1, 1}, {16, 64}, {130, 3}, {2, 9001}};
const Sizes or_empty = {{13, 67}, {1, 1}, {16, 64}, {130, 3}, {2, 9001}, {3, 0}};
/// A longer product would leave the range of its type.
const Sizes factors  = {{13, 11}, {1, 1}, {64, 16}, {3, 0}};
const Sizes cubes    = {{5, 19, 7}, {1, 1, 1}, {2, 32, 16}};
const Sizes products = {{13, 70, 35}, {1, 1, 1}, {1, 130, 100}, {32, 64, 48}, {67, 530, 9}, {4, 0, 5}};
const Sizes rows     = {{13}, {1}, {32}, {270}};
const Sizes images   = {{2, 9, 11}, {1, 7, 7}, {1, 16, 20}};
const Sizes heads    = {{37, 50}, {1, 130}, {16, 16}, {5, 1}};

std::string window(int stride, int dilation, int padding) {
  return sformat("strides=[{0},{0}], dilations=[{1},{1}], before=[{2},{2}], after=[{2},{2}]",
                 stride, dilation, padding);
}

std::string conv(std::string_view operands, int stride, int dilation, int padding, int groups = 1) {
  return sformat("conv({}, {}, groups={})", operands, window(stride, dilation, padding), groups);
}

std::vector<Row> contractions() {
  return {
      {"matmul",           "matmul(T[s0,s1], T[s1,s2])", numbers, products},
      {"matmul.weights",   "matmul(T[s0,70], weight T[70,100])", {f32, f16, bf16, i8}, rows},
      {"matmul.aligned",   "matmul(T[2,s0,64], weight T[64,128])", usual, rows},
      {"matmul.batched",   "matmul(T[2,1,s0,s1], T[3,s1,s2])", usual, cubes},
      {"matmul.columns",   "matmul(T[s0,s1]{1,0}, T[s1,s2]{1,0})", {f32}, cubes},
      {"conv",             conv("T[s0,5,s1,s2], weight T[7,5,3,3]", 1, 1, 1), numbers, images},
      {"conv.stem",        conv("T[s0,3,s1,s2], weight T[24,3,7,7]", 2, 1, 3), usual, images},
      {"conv.pointwise",   conv("T[s0,32,s1,s2], weight T[64,32,1,1]", 1, 1, 0), usual, images},
      {"conv.grouped",     conv("T[s0,12,s1,s2], weight T[18,4,3,3]", 1, 2, 2, 3), usual, images},
      {"conv.depthwise",   conv("T[s0,35,s1,s2], weight T[35,1,3,3]", 2, 1, 1, 35), usual, images},
      {"conv.nhwc",        conv("T[s0,19,s1,s2]{0,2,3,1}, T[17,19,3,3]", 1, 1, 0), usual, images},
      {"conv.lopsided",    "conv(T[s0,4,s1,s2], weight T[6,4,2,3], strides=[2,1], dilations=[1,2], before=[0,2], after=[1,0], groups=1)", usual, images},
      {"conv.1d",          "conv(T[2,6,s0], weight T[10,6,5], strides=[2], dilations=[1], before=[2], after=[2], groups=1)", usual, rows},
      {"conv.3d",          "conv(T[1,3,4,5,6], weight T[4,3,3,3,3], strides=[1,1,1], dilations=[1,1,1], before=[1,1,1], after=[1,1,1], groups=1)", usual},
      {"conv_transpose",   "conv_transpose(T[s0,6,s1,s2], weight T[6,5,4,4], " + window(2, 1, 1) + ", groups=1)", floats, images},
      {"conv_transpose.grouped", "conv_transpose(T[s0,6,s1,s2], weight T[6,2,3,3], strides=[2,1], dilations=[1,2], before=[1,0], after=[0,1], groups=2)", usual, images},
      {"widening_matmul",  "widening_matmul(large T[s0,s1], large T[s1,s2])", {i16}, products},
      {"widening_matmul.halves", "widening_matmul(T[s0,s1], T[s1,s2])", {f16, bf16}, products},
      {"widening_conv.halves", "widening_" + conv("T[s0,5,s1,s2], weight T[7,5,3,3]", 1, 1, 1), {f16, bf16}, images},
      {"widening_conv.depthwise", "widening_" + conv("T[s0,35,s1,s2], weight T[35,1,3,3]", 2, 1, 1, 35), {f16}, images},
      {"widening_conv",    "widening_" + conv("large T[s0,5,s1,s2], weight large T[7,5,3,3]", 1, 1, 1), {i16}, images},
  };
}

std::vector<Row> elementwise() {
  std::vector<Row> table;
  auto add = [&](std::string_view operands, const Dtypes& types, std::initializer_list<std::string> ops) {
    for (const std::string& op : ops) table.push_back({op, sformat("{}({})", op, operands), types, lengths});
  };
  add("T[s0]",                 numbers,  {"neg", "abs"});
  add("large T[s0]",           floats,   {"floor", "ceil", "round"});
  add("positive T[s0]",        floats,   {"sqrt", "log"});
  add("T[s0], T[s0]",          numbers,  {"add", "sub", "mul", "maximum", "minimum"});
  add("large T[s0], positive T[s0]", numbers, {"div", "rem"});
  add("positive T[s0], T[s0]", numbers,  {"pow"});
  add("T[s0], T[s0]",          bitwise,  {"and", "or", "xor"});
  add("large T[s0], positive T[s0]", integers, {"shift_left", "shift_right"});
  add("T[s0], T[s0]",          all,      {"equal", "less", "less_equal"});
  add("bool[s0], T[s0], T[s0]", all,     {"select"});
  table.insert(table.end(), {
      {"add.bias",         "add(T[s0,67], weight T[67])", usual, rows},
      {"add.channels",     "add(T[s0,19,s1,s2]{0,2,3,1}, weight T[19,1,1])", usual, images},
      {"add.blocked",      "add(T[s0,19,s1,s2]{0,1,2,3,1:16}, T[s0,19,s1,s2])", usual, images},
      {"add.tiles",        "add(T[s0,s1]{1,0,0:16,1:16}, T[s0,1])", usual, planes},
      {"exp.tiles",        "exp(T[s0,s1]{1,0,0:16,1:16})", usual, planes},
      {"sub.outer",        "sub(T[s0,1], T[s1])", {f32, i64}, planes},
      {"mul.scalar",       "mul(constant T[] 0.3, T[s0,s1])", usual, planes},
      {"div.no_axes",      "div(T[], positive T[])", {f32, i64}},
      {"select.mask",      "select(bool[s1], T[s0,s1], constant T[] -inf)", usual, planes},
      {"cast.to_f32",      "cast(large T[s0], to=f32)", but_f32, lengths},
      {"cast.from_f32",    "cast(large f32[s0], to=T)", but_f32, lengths},
      {"cast.to_i64",      "cast(large T[s0], to=i64)", {i32, f16, f64, u8, u64, boolean}, lengths},
      {"cast.from_i64",    "cast(large i64[s0], to=T)", {i32, f16, f64, i8, boolean}, lengths},
      {"cast.from_f16",    "cast(large f16[s0], to=T)", {bf16, i8, boolean}, lengths},
      {"bitcast.32",       "bitcast(f32[s0], to=T)", {i32, u32}, lengths},
      {"bitcast.16",       "bitcast(large u16[s0], to=T)", {f16, bf16, i16}, lengths},
      {"bitcast.64",       "bitcast(T[s0], to=i64)", {f64, u64}, lengths},
      {"copy",             "copy(T[s0,s1]) : T[s0,s1]{1,0}", all, planes},
      {"copy.to_nhwc",     "copy(T[s0,19,s1,s2]) : T[s0,19,s1,s2]{0,2,3,1}", usual, images},
      {"copy.from_nhwc",   "copy(T[s0,19,s1,s2]{0,2,3,1})", usual, images},
      {"copy.to_blocks",   "copy(T[s0,19,s1,s2]) : T[s0,19,s1,s2]{0,1,2,3,1:16}", usual, images},
      {"copy.from_blocks", "copy(T[s0,19,s1,s2]{0,1,2,3,1:16})", usual, images},
      {"copy.to_tiles",    "copy(T[s0,s1]) : T[s0,s1]{1,0,0:16,1:16}", usual, planes},
      {"copy.from_tiles",  "copy(T[s0,s1]{1,0,0:16,1:16})", usual, planes},
  });
  return table;
}

std::vector<Row> movement() {
  return {
      {"reshape",          "reshape(T[s0,s1,s2]{0,2,1}, shape=[s0*s1,s2])", {f32, f16, i64, u8}, cubes},
      {"transpose",        "transpose(T[s0,s1,s2], order=[2,0,1])", all, cubes},
      {"transpose.heads",  "transpose(T[2,s0,3,16], order=[0,2,1,3])", usual, rows},
      {"broadcast",        "broadcast(T[s0,1], shape=[2,s0,s1])", all, planes},
      {"slice",            "slice(T[s0+2,s1+3], starts=[1,2], shape=[s0,s1], steps=[1,1])", all, planes},
      {"slice.steps",      "slice(T[s0,2*s1], starts=[s0-1,1], shape=[s0,s1], steps=[-1,2])", usual, planes},
      {"concat",           "concat(T[s0,s1], T[s0,5], T[s0,s1], axis=1)", all, or_empty},
      {"concat.channels",  "concat(T[s0,19,s1,s2]{0,2,3,1}, T[s0,8,s1,s2], axis=1)", usual, images},
      {"pad",              "pad(T[s0,s1], constant T[] 1, before=[1,2], after=[0,3])", all, or_empty},
      {"pad.with_input",   "pad(T[s0,s1], T[], before=[0,s0], after=[2,0])", usual, planes},
      {"windows",          "windows(T[s0,s1,s2], kernel=[3,2], strides=[2,1], dilations=[1,2])", all, images},
      {"iota",             "iota(shape=[s0])", {i64}, lengths},
      {"sizes",            "sizes(contents=[s0,2*s1+1,7], shape=[3], dtype=T)", {i64, i32}, planes},
      {"gather",           "gather(T[s0,s1], i64[s0,9], axis=1)", all, planes},
      {"gather.rows",      "gather(weight T[50,67], i64[s0,1], axis=0)", usual, {{14}, {1}, {32}, {271}}},
      {"gather.indices",   "gather(f32[s0,s1], T[5,s1], axis=0)", {i32, i16}, planes},
  };
}

std::vector<Row> reductions() {
  return {
      {"reduce_sum",          "reduce_sum(T[s0,s1], axes=[1])", numbers, or_empty},
      {"reduce_sum.columns",  "reduce_sum(T[s1,s0], axes=[0])", usual, or_empty},
      {"reduce_sum.apart",    "reduce_sum(T[s0,s1,s2], axes=[0,2])", usual, cubes},
      {"reduce_sum.positive", "reduce_sum(positive T[s0], axes=[0])", {f32, f16, bf16}, lengths},
      {"reduce_sum.blocked",  "reduce_sum(T[s0,19,s1,s2]{0,1,2,3,1:16}, axes=[1])", usual, images},
      {"reduce_product",      "reduce_product(T[s0,s1], axes=[1])", numbers, factors},
      {"reduce_max",          "reduce_max(large T[s0,s1], axes=[1])", numbers, or_empty},
      {"reduce_max.columns",  "reduce_max(T[s0,s1,s2], axes=[1])", usual, cubes},
      {"reduce_min",          "reduce_min(large T[s0,s1], axes=[1])", numbers, or_empty},
      {"reduce_min.tiles",    "reduce_min(positive T[s0,s1]{1,0,0:16,1:16}, axes=[1])", usual, planes},
      {"reduce_min.positive", "reduce_min(positive T[s0,s1], axes=[0,1])", {f32, i32}, planes},
      {"scan",                "scan(T[s0,s1], axis=1, combine=\"add\")", numbers, lines},
      {"scan.mul",            "scan(T[s1,s0], axis=0, combine=\"mul\")", {f32, i32}, {{13, 11}, {1, 1}}},
      {"scan.maximum",        "scan(T[s0,s1,s2], axis=1, combine=\"maximum\")", {f32, i64}, cubes},
      {"scan.minimum",        "scan(T[s0,s1], axis=1, combine=\"minimum\")", {f32}, planes},
      {"sort",                "sort(T[s0,s1], axis=1, descending=0, count=[s1])", all, planes},
      {"sort.top",            "sort(T[s1+3,s0], axis=0, descending=1, count=[3])", usual, planes},
      {"scatter",             "scatter(T[s0,s1], i64[s0,9], T[s0,9], axis=1, combine=\"replace\")", all, planes},
      {"scatter.add",         "scatter(T[7,s0], i32[s1,1], T[s1,s0], axis=0, combine=\"add\")", {f32, f16, i32}, {{67, 13}, {1, 1}, {64, 30}, {3, 0}}},
      {"scatter.mul",         "scatter(T[s0,s1], i64[3,s1], T[3,s1], axis=0, combine=\"mul\")", {f32}, planes},
      {"scatter.maximum",     "scatter(T[s0,s1], i64[s0,9], T[s0,9], axis=1, combine=\"maximum\")", {f32, boolean}, planes},
      {"scatter.minimum",     "scatter(T[s0,s1], i64[s0,9], T[s0,9], axis=1, combine=\"minimum\")", {i32}, planes},
      {"suppress",            "suppress(boxes T[2,s0+9,4], positive i64[2], constant T[] 0.25, count=[s1])", {f32}, {{40, 5}, {0, 12}}},
  };
}

std::string recurrent(std::string_view cell, int gates) {
  return sformat("%y, %h, %c = recurrent(T[2,s0,s1,{}], weight small T[2,{},9,9], bool[1,s0,s1,1], "
                 "T[2,s1,9], T[2,s1,9], cell=\"{}\")", 9 * gates, gates, cell);
}

std::vector<Row> composites() {
  const Sizes steps = {{3, 5}, {1, 1}};
  const Sizes tokens = {{7}, {1}, {20}};
  return {
      {"relu",               "relu(T[s0])", {f32, f16, bf16, f64, i32, i8}, lengths},
      {"relu.nhwc",          "relu(T[s0,19,s1,s2]{0,2,3,1})", usual, images},
      {"clamp",              "clamp(large T[s0], constant T[] 0, constant T[] 6)", numbers, lengths},
      {"clamp.tensors",      "clamp(T[s0,67], weight T[67], weight T[67])", usual, rows},
      {"gelu",               "gelu(T[s0], approximate=0)", floats, lengths},
      {"gelu.tanh",          "gelu(T[s0], approximate=1)", floats, lengths},
      {"mean",               "mean(T[s0,s1], axes=[1])", floats, lines},
      {"mean.image",         "mean(T[s0,19,s1,s2], axes=[2,3])", usual, images},
      {"softmax",            "softmax(T[s0,s1], axis=1)", floats, lines},
      {"softmax.tiles",      "softmax(T[s0,s1]{1,0,0:16,1:16}, axis=1)", usual, planes},
      {"softmax.large",      "softmax(large T[s0,s1,s2], axis=1)", usual, cubes},
      {"log_softmax",        "log_softmax(T[s0,s1], axis=1)", floats, lines},
      {"log_softmax.large",  "log_softmax(large T[s0,s1,s2], axis=1)", usual, cubes},
      {"layer_norm",         "layer_norm(T[s0,67], weight T[67], weight T[67], axis=1, epsilon=1e-5)", floats, rows},
      {"layer_norm.planes",  "layer_norm(positive T[s0,s1,s2], T[s1,s2], T[s2], axis=1, epsilon=0.1)", usual, cubes},
      {"rms_norm",           "rms_norm(T[s0,67], weight T[67], axis=1, epsilon=0.1)", floats, rows},
      {"batch_norm",         "batch_norm(T[s0,19,s1,s2], weight T[19], weight T[19], weight T[19], weight positive T[19], epsilon=0.1)", floats, images},
      {"max_pool",           "max_pool(T[s0,19,s1,s2], kernel=[3,3], " + window(2, 1, 1) + ", ceil=0)", {f32, f16, bf16, f64, i8, u8}, images},
      {"max_pool.ceil",      "max_pool(T[s0,19,s1,s2]{0,2,3,1}, kernel=[2,3], " + window(2, 2, 0) + ", ceil=1)", usual, images},
      {"max_pool.blocked",   "max_pool(T[s0,19,s1,s2]{0,1,2,3,1:16}, kernel=[3,3], " + window(2, 1, 1) + ", ceil=0)", usual, images},
      {"average_pool",       "average_pool(T[s0,19,s1,s2], kernel=[3,3], " + window(2, 1, 1) + ", ceil=0, count_padding=0)", floats, images},
      {"average_pool.padding", "average_pool(T[s0,19,s1,s2], kernel=[3,3], " + window(1, 1, 1) + ", ceil=0, count_padding=1)", usual, images},
      {"average_pool.ceil",  "average_pool(T[s0,19,s1,s2], kernel=[3,3], " + window(2, 1, 1) + ", ceil=1, count_padding=1)", usual, images},
      {"attention",          "attention(T[2,3,s0,32], T[2,3,s1,32], T[2,3,s1,32], constant T[] 0, constant bool[] 1, scale=0.18, fill=0, zero_nan=0)", floats, heads},
      {"attention.masked",   "attention(T[2,3,s0,20], T[2,1,s1,20], T[2,1,s1,9], T[2,1,1,s1], bool[s0,s1], scale=0.25, fill=-inf, zero_nan=1)", usual, heads},
      {"paged_attention",    "paged_attention(T[s0,6,16], T[10,4,2,16], T[10,4,2,16], positive i32[s0,3], i32[s0], constant T[] 0, scale=0.25)", usual, tokens},
      {"paged_attention.biased", "paged_attention(T[s0,3,20], T[10,2,3,20], T[10,2,3,20], positive i32[s0,5], positive i32[s0], T[s0,3,10], scale=0.2)", usual, tokens},
      {"paged_attention.half", "paged_attention(T[s0,4,70], f16[10,16,1,70], f16[10,16,1,70], positive i32[s0,6], positive i32[s0], constant T[] 0, scale=0.1)", usual, tokens},
      {"paged_write.half",   "paged_write(f16[3,4,2,19], T[s0,2,19], i32[s0])", usual, tokens},
      {"paged_write",        "paged_write(T[3,4,2,19], T[s0,2,19], i32[s0])", usual, tokens},
      {"attention.wide_bias", "attention(T[2,3,s0,20], T[2,3,s1,20], T[2,3,s1,20], f32[2,1,1,s1], constant bool[] 1, scale=0.25, fill=0, zero_nan=0)", {f16}, heads},
      {"recurrent.lstm",     recurrent("lstm", 4), floats, steps},
      {"recurrent.gru",      recurrent("gru", 3), {f32}, steps},
      {"recurrent.gru_after", recurrent("gru_after", 3), {f32}, steps},
      {"recurrent.rnn",      recurrent("rnn", 1), {f32}, steps},
      {"random_uniform",     "random_uniform(u64[], u64[], shape=[s0,s1], dtype=T)", {f32, f64}, planes},
  };
}

std::vector<Row> training() {
  const auto of_weights = [](std::string_view operands, int stride, int groups) {
    return sformat("conv_weight_gradient({}, {}, groups={}, kernel=[3,3])", operands, window(stride, 1, 1), groups);
  };
  return {
      {"conv_weight_gradient",           of_weights("T[s0,19,s1,s2], small T[s0,35,s1,s2]", 1, 1), {f32, f64}, images},
      {"conv_weight_gradient.stem",      of_weights("T[s0,3,2*s1,2*s2], small T[s0,8,s1,s2]", 2, 1), usual, images},
      {"conv_weight_gradient.grouped",   of_weights("T[s0,6,s1,s2], small T[s0,4,s1,s2]", 1, 2), {f32}, images},
      {"conv_weight_gradient.depthwise", of_weights("T[s0,19,s1,s2], small T[s0,19,s1,s2]", 1, 19), {f32}, images},
      {"attention_gradient",    "%q, %k, %v = attention_gradient(T[2,3,s0,20], T[2,3,s1,20], T[2,3,s1,9], T[2,1,1,s1], bool[s0,s1], T[2,3,s0,9], T[2,3,s0,9], scale=0.25, fill=-inf, zero_nan=1)", {f32, f64}, heads},
      {"batch_norm_training",   "%y, %m, %v = batch_norm_training(T[s0,19,s1,s2], T[19], T[19], epsilon=0.1)", usual, images},
      {"norm_gradient",         "%x, %s, %b = norm_gradient(T[s0,67], T[67], T[s0,1], positive T[s0,1], T[s0,67], axes=[1])", {f32, f64}, rows},
      {"norm_gradient.batch",   "%x, %s, %b = norm_gradient(T[s0,5,s1,s2], T[1,5,1,1], T[1,5,1,1], positive T[1,5,1,1], T[s0,5,s1,s2], axes=[0,2,3])", {f32}, images},
      {"max_pool_gradient",     "max_pool_gradient(T[s0,19,2*s1,2*s2], T[s0,19,s1,s2], kernel=[3,3], " + window(2, 1, 1) + ", ceil=0)", usual, images},
      {"average_pool_gradient", "average_pool_gradient(T[s0,19,s1,s2], T[s0,19,s1,s2], kernel=[3,3], " + window(1, 1, 1) + ", ceil=0, count_padding=0)", usual, images},
  };
}

/// What a generator fuses, a library takes as an epilogue, and a graph compiler gets whole.
std::vector<Row> chains() {
  return {
      {"matmul+add+relu",  "matmul(T[s0,70], weight T[70,100]); add(_, weight T[100]); relu(_)", usual, rows},
      {"matmul+add+gelu",  "matmul(T[2,s0,64], weight small T[64,48]); add(_, weight T[48]); gelu(_, approximate=0)", usual, rows},
      {"conv+add+add+relu", conv("T[s0,16,s1,s2], weight T[32,16,3,3]", 1, 1, 1) + "; add(_, weight T[32,1,1]); add(_, T[s0,32,s1,s2]); relu(_)", usual, images},
      {"conv+add+clamp",   conv("T[s0,24,s1,s2], weight T[24,1,3,3]", 1, 1, 1, 24) + "; add(_, weight T[24,1,1]); clamp(_, constant T[] 0, constant T[] 6)", usual, images},
      {"mul+add+sigmoid",  "mul(T[s0,67], weight T[67]); add(_, weight T[67]); sigmoid(_)", usual, rows},
      {"mul+softmax",      "mul(T[s0,s1], constant T[] 50); softmax(_, axis=1)", {f32}, lines},
      {"add+softmax",      "add(T[s0,s1], T[s1]); softmax(_, axis=1)", usual, lines},
      {"add+layer_norm",   "add(T[s0,67], T[s0,67]); layer_norm(_, weight T[67], weight T[67], axis=1, epsilon=1e-5)", usual, rows},
      {"relu+max_pool",    "relu(T[s0,19,s1,s2]); max_pool(_, kernel=[3,3], " + window(2, 1, 1) + ", ceil=0)", {f32}, images},
      {"gather+add",       "gather(weight T[50,67], i64[s0,1], axis=0); add(_, T[s0,67])", {f32}, rows},
      {"transpose+reshape+neg", "transpose(T[s0,s1,s2], order=[1,0,2]); reshape(_, shape=[s1,s0*s2]); neg(_)", {f32}, cubes},
      {"exp+mul+reduce_sum", "%e = exp(T[s0,s1]); mul(%e, %e); reduce_sum(%e, axes=[1])", {f32}, planes},
  };
}
// clang-format on

/// For an op without attributes that makes one vector of floats from a few.
std::optional<Row> plain_row(const Op& op) {
  if (op.kind == Op::Kind::leaf || op.is_tailored || !op.attributes.empty()) return std::nullopt;
  const Type vector{f32, {7}};
  const std::string name(op.name);
  for (const size_t arity : {1, 2, 3}) try {
      Symbols symbols;
      if (op.infer(symbols, {}, Types(arity, vector)) != Types{vector}) continue;
      const std::vector<std::string> operands(arity, "T[s0]");
      return Row{name, sformat("{}({})", name, join(operands)), floats, lengths};
    } catch (const Error&) {
      continue;  // It takes other operands.
    }
  return std::nullopt;
}

}  // namespace

const std::vector<Row>& op_table() {
  static const std::vector<Row> table = [] {
    std::vector<Row> whole;
    for (const auto& family :
         {contractions, elementwise, movement, reductions, composites, training, chains})
      for (Row& row : family()) whole.push_back(std::move(row));
    for (const Op* op : all_ops())
      if (std::ranges::none_of(whole, [&](const Row& row) { return row.name == op->name; }))
        if (std::optional<Row> row = plain_row(*op)) whole.push_back(std::move(*row));
    return whole;
  }();
  return table;
}

}  // namespace graft::conform
