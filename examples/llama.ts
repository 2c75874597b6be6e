// Greedy generation with a Llama model in safetensors form, from Bun through libmlxc.
//
//   bun examples/llama.ts "$(treadle config --libdir)/libmlxc.so" MODEL_FOLDER COUNT TOKEN...
//
// It prints the COUNT tokens that follow the given ones, and the rate of decoding, as JSON.

import { CString, dlopen, JSCallback, ptr, read } from "bun:ffi";

const [library, folder, countText, ...prompt] = Bun.argv.slice(2);
const count = Number(countText);
if (prompt.length === 0 || !(count > 0)) {
  console.error("usage: bun llama.ts LIBMLXC MODEL_FOLDER COUNT TOKEN...");
  process.exit(2);
}

// A handle is a struct of one pointer, and passes as that pointer. Unlike a u64, it costs no BigInt.
type Handle = number;
const H = "ptr";
const LIST = ["ptr", "usize"];
const status = (...args: string[]) => ({ args, returns: "i32" });
const op = (...args: string[]) => status("ptr", ...args, H);
const mlx: any = dlopen(library, {
  mlx_add: op(H, H),
  mlx_arange: op("f64", "f64", "f64", "i32"),
  mlx_argmax_axis: op(H, "i32", "bool"),
  mlx_array_dtype: status(H),
  mlx_array_free: status(H),
  mlx_array_item_int32: status("ptr", H),
  mlx_array_set_data: status("ptr", "ptr", "ptr", "i32", "i32"),
  mlx_astype: op(H, "i32"),
  mlx_async_eval: status(H),
  mlx_closure_apply: status("ptr", H, H),
  mlx_closure_new_func: { args: ["ptr"], returns: H },
  mlx_compile: status("ptr", H, "bool"),
  mlx_default_gpu_stream_new: { args: [], returns: H },
  mlx_fast_rms_norm: op(H, H, "f32"),
  mlx_fast_rope_dynamic: op(H, "i32", "bool", "u64", "f32", H, H),
  mlx_fast_scaled_dot_product_attention: op(H, H, H, "f32", "ptr", H, H, "bool"),
  mlx_less_equal: op(H, H),
  mlx_load_safetensors: op("ptr", "ptr"),
  mlx_logsumexp: op(H, "bool"),
  mlx_map_string_to_array_get: status("ptr", H, "ptr"),
  mlx_matmul: op(H, H),
  mlx_multiply: op(H, H),
  mlx_put_along_axis: op(H, H, H, "i32"),
  mlx_reshape: op(H, ...LIST),
  mlx_set_error_handler: { args: ["ptr", "ptr", "ptr"], returns: "void" },
  mlx_sigmoid: op(H),
  mlx_subtract: op(H, H),
  mlx_swapaxes: op(H, "i32", "i32"),
  mlx_take_axis: op(H, H, "i32"),
  mlx_vector_array_free: status(H),
  mlx_vector_array_get: status("ptr", H, "usize"),
  mlx_vector_array_set_data: status("ptr", ...LIST),
  mlx_zeros: op(...LIST, "i32"),
} as any).symbols;
const [INT32, FLOAT32] = [7, 10];

// Bun turns huge pages off for its process. Weights are read faster from them.
const PR_SET_THP_DISABLE = 41;
const libc = dlopen("libc.so.6", { prctl: status("i32", "u64", "u64", "u64", "u64") } as any);
(libc.symbols as any).prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);

let lastError = "";
const onError = new JSCallback((message) => void (lastError = `${new CString(message)}`), {
  args: ["ptr", "ptr"],
});
mlx.mlx_set_error_handler(onError.ptr, null, null);
function check(code: number) {
  if (code !== 0) throw new Error(lastError);
}

const s = mlx.mlx_default_gpu_stream_new();
const text = (value: string) => Buffer.from(`${value}\0`);
const ints = (...values: number[]) => Int32Array.from(values);
/** An mlx_optional_float is eight bytes: the value, then a flag. */
const someFloat = (value: number) => new Uint32Array(Float32Array.of(value).buffer)[0] + 2 ** 32;

// Each result goes to `slot`, and is freed before it is evaluated unless it is kept. The engine can
// then fuse ops, and update the caches in place.
const slot = new Uint32Array(2);
const out = ptr(slot);
const temporaries: Handle[] = [];
function result(code: number): Handle {
  check(code);
  const handle = read.ptr(out);
  slot.fill(0);
  temporaries.push(handle);
  return handle;
}
/** Takes the latest result out of the temporaries. */
const keep = (_latest: Handle) => temporaries.pop()!;
function freeTemporaries() {
  while (temporaries.length > 0) mlx.mlx_array_free(temporaries.pop());
}

const entry = (vector: Handle, i: number) => result(mlx.mlx_vector_array_get(out, vector, i));
const fill = (vector: Handle, arrays: Handle[]) =>
  mlx.mlx_vector_array_set_data(vector, BigUint64Array.from(arrays, BigInt), arrays.length);
const array = (values: number[], shape: Int32Array) =>
  result(mlx.mlx_array_set_data(out, ints(...values), shape, shape.length, INT32));
const range = (stop: number) => result(mlx.mlx_arange(out, 0, stop, 1, INT32, s));

const add = (a: Handle, b: Handle) => result(mlx.mlx_add(out, a, b, s));
const matmul = (a: Handle, b: Handle) => result(mlx.mlx_matmul(out, a, b, s));
const multiply = (a: Handle, b: Handle) => result(mlx.mlx_multiply(out, a, b, s));
const astype = (a: Handle, dtype: number) => result(mlx.mlx_astype(out, a, dtype, s));
/** It rounds once, as `nn.silu` does. */
const silu = (a: Handle, wide = astype(a, FLOAT32)) =>
  astype(multiply(wide, result(mlx.mlx_sigmoid(out, wide, s))), mlx.mlx_array_dtype(a));
const swap = (a: Handle, axis: number) => result(mlx.mlx_swapaxes(out, a, axis, axis + 1, s));
const reshape = (a: Handle, to: Int32Array) => result(mlx.mlx_reshape(out, a, to, to.length, s));

const config = await Bun.file(`${folder}/config.json`).json();
if (config.model_type !== "llama" || config.quantization || config.rope_scaling) {
  throw new Error("this example runs Llama models with no quantization and no RoPE scaling");
}
const keyHeads = config.num_key_value_heads ?? config.num_attention_heads;
const headSize = config.head_dim ?? config.hidden_size / config.num_attention_heads;
const ropeBase = someFloat(config.rope_theta ?? 10000);

const [path, metadata] = [text(`${folder}/model.safetensors`), new Uint32Array(2)];
const file = keep(result(mlx.mlx_load_safetensors(out, metadata, path, s)));
function weight(name: string): Handle {
  lastError = `the model has no ${name}.weight`; // A missing key does not reach the handler.
  return result(mlx.mlx_map_string_to_array_get(out, file, text(`${name}.weight`)));
}
const matrix = (name: string) => keep(swap(weight(name), 0));

const embedding = keep(weight("model.embed_tokens"));
const finalNorm = keep(weight("model.norm"));
const output = matrix((config.tie_word_embeddings ?? true) ? "model.embed_tokens" : "lm_head");
const layers = Array.from({ length: config.num_hidden_layers }, (_, index) => {
  const name = `model.layers.${index}`;
  const [q, k, v, o] = [..."qkvo"].map((part) => matrix(`${name}.self_attn.${part}_proj`));
  const [gate, up, down] = ["gate", "up", "down"].map((part) => matrix(`${name}.mlp.${part}_proj`));
  const norms = ["input", "post_attention"].map((at) => keep(weight(`${name}.${at}_layernorm`)));
  return { q, k, v, o, gate, up, down, norms };
});

const norm = (x: Handle, scale: Handle) =>
  result(mlx.mlx_fast_rms_norm(out, x, scale, config.rms_norm_eps, s));
const rotate = (x: Handle, position: Handle) =>
  result(mlx.mlx_fast_rope_dynamic(out, x, headSize, false, ropeBase, 1, position, null, s));
const attend = (q: Handle, k: Handle, v: Handle, mask: Handle, scale = headSize ** -0.5) =>
  result(
    mlx.mlx_fast_scaled_dot_product_attention(out, q, k, v, scale, text(""), mask, null, false, s),
  );

// The caches hold keys and values in turn. Their shape is fixed, and a mask hides the unused places.
const cacheCount = 2 * layers.length;
const capacity = prompt.length + count;

/** Runs `length` tokens from `position` on through the layers, and replaces the caches. */
function forward(tokens: Handle, length: number, position: Handle, caches: Handle[]): Handle {
  const places = reshape(add(position, range(length)), ints(1, 1, length, 1));
  const mask = result(mlx.mlx_less_equal(out, range(capacity), places, s));
  const project = (x: Handle, w: Handle) =>
    swap(reshape(matmul(x, w), ints(1, length, -1, headSize)), 1);
  const extend = (i: number, fresh: Handle) =>
    (caches[i] = result(mlx.mlx_put_along_axis(out, caches[i], places, fresh, 2, s)));

  let x = result(mlx.mlx_take_axis(out, embedding, tokens, 0, s));
  for (const [i, layer] of layers.entries()) {
    let h = norm(x, layer.norms[0]);
    const keys = extend(2 * i, rotate(project(h, layer.k), position));
    const values = extend(2 * i + 1, project(h, layer.v));
    h = attend(rotate(project(h, layer.q), position), keys, values, mask);
    x = add(x, matmul(reshape(swap(h, 1), ints(1, length, -1)), layer.o));
    h = norm(x, layer.norms[1]);
    x = add(x, matmul(multiply(silu(matmul(h, layer.gate)), matmul(h, layer.up)), layer.down));
  }
  return x;
}

/** The state is one vector: the latest token, its position and the caches. */
function firstState(given: number[]): Handle {
  const [shape, dtype] = [ints(1, keyHeads, capacity, headSize), mlx.mlx_array_dtype(embedding)];
  const empty = () => result(mlx.mlx_zeros(out, shape, 4, dtype, s));
  const caches = Array.from({ length: cacheCount }, empty);
  const last = given.length - 1;
  if (last > 0) forward(array(given.slice(0, last), ints(1, last)), last, array([0], ints(1)), caches);
  const arrays = [array([given[last]], ints(1, 1)), array([last], ints(1)), ...caches];
  return keep(result(fill(out, arrays)));
}

function nextState(state: Handle): Handle[] {
  const [token, position] = [entry(state, 0), entry(state, 1)];
  const caches = Array.from({ length: cacheCount }, (_, i) => entry(state, 2 + i));
  const logits = matmul(norm(forward(token, 1, position, caches), finalNorm), output);
  // mlx-lm picks from rounded log-probabilities, which can tie where the logits do not.
  const total = result(mlx.mlx_logsumexp(out, logits, true, s));
  const scores = result(mlx.mlx_subtract(out, logits, total, s));
  const next = result(mlx.mlx_argmax_axis(out, scores, -1, false, s));
  return [next, add(position, array([1], ints(1))), ...caches];
}

// The step is compiled, so a token takes a few calls and not two thousand. Those calls, and Bun's
// optimising of them, would take time from the threads that compute.
function traceStep(results: Handle, given: Handle): number {
  try {
    return fill(results, nextState(given));
  } catch (error) {
    console.error(error); // It cannot pass through C.
    return 1;
  }
}
const callback = new JSCallback(traceStep, { args: ["ptr", H], returns: "i32" });
const step = keep(result(mlx.mlx_compile(out, mlx.mlx_closure_new_func(callback.ptr), false)));

let state = firstState(prompt.map(Number));

/** Starts computing the next token in the background. */
function predict(): Handle {
  const before = state;
  state = keep(result(mlx.mlx_closure_apply(out, step, before)));
  mlx.mlx_vector_array_free(before);
  freeTemporaries();
  check(mlx.mlx_async_eval(state));
  return keep(entry(state, 0));
}

const item = ints(0);
/** Waits for a token, and frees it. */
function take(token: Handle): number {
  check(mlx.mlx_array_item_int32(item, token));
  mlx.mlx_array_free(token);
  return read.i32(ptr(item));
}

const tokens: number[] = [];
let started = 0;
for (let token = predict(); tokens.length < count; ) {
  // The next step's graph is built while this one is computed.
  const next = tokens.length + 1 < count ? predict() : token;
  tokens.push(take(token));
  started ||= performance.now();
  token = next;
}
const seconds = (performance.now() - started) / 1000;
console.log(JSON.stringify({ tokens, tokens_per_second: (count - 1) / seconds }));
