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
  mlx_argmax_axis: op(H, "i32", "bool"),
  mlx_array_dtype: status(H),
  mlx_array_free: status(H),
  mlx_array_item_int32: status("ptr", H),
  mlx_array_set_data: status("ptr", "ptr", "ptr", "i32", "i32"),
  mlx_async_eval: status(H),
  mlx_default_gpu_stream_new: { args: [], returns: H },
  mlx_fast_rms_norm: op(H, H, "f32"),
  mlx_fast_rope: op(H, "i32", "bool", "u64", "f32", "i32", H),
  mlx_fast_scaled_dot_product_attention: op(H, H, H, "f32", "ptr", H, H, "bool"),
  mlx_load_safetensors: op("ptr", "ptr"),
  mlx_logsumexp: op(H, "bool"),
  mlx_map_string_to_array_get: status("ptr", H, "ptr"),
  mlx_matmul: op(H, H),
  mlx_multiply: op(H, H),
  mlx_reshape: op(H, ...LIST),
  mlx_set_error_handler: { args: ["ptr", "ptr", "ptr"], returns: "void" },
  mlx_sigmoid: op(H),
  mlx_slice: op(H, ...LIST, ...LIST, ...LIST),
  mlx_slice_update: op(H, H, ...LIST, ...LIST, ...LIST),
  mlx_subtract: op(H, H),
  mlx_swapaxes: op(H, "i32", "i32"),
  mlx_take_axis: op(H, H, "i32"),
  mlx_vector_array_free: status(H),
  mlx_vector_array_new_value: { args: [H], returns: H },
  mlx_zeros: op(...LIST, "i32"),
} as any).symbols;
const INT32 = 7;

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

const add = (a: Handle, b: Handle) => result(mlx.mlx_add(out, a, b, s));
const matmul = (a: Handle, b: Handle) => result(mlx.mlx_matmul(out, a, b, s));
const multiply = (a: Handle, b: Handle) => result(mlx.mlx_multiply(out, a, b, s));
const silu = (a: Handle) => multiply(a, result(mlx.mlx_sigmoid(out, a, s)));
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
const cacheShape = ints(1, keyHeads, prompt.length + count, headSize);
const dtype = mlx.mlx_array_dtype(embedding);
const layers = Array.from({ length: config.num_hidden_layers }, (_, index) => {
  const name = `model.layers.${index}`;
  const [q, k, v, o] = [..."qkvo"].map((part) => matrix(`${name}.self_attn.${part}_proj`));
  const [gate, up, down] = ["gate", "up", "down"].map((part) => matrix(`${name}.mlp.${part}_proj`));
  const norms = ["input", "post_attention"].map((at) => keep(weight(`${name}.${at}_layernorm`)));
  const cache = [0, 1].map(() => keep(result(mlx.mlx_zeros(out, cacheShape, 4, dtype, s))));
  return { q, k, v, o, gate, up, down, norms, cache };
});

const [causal, origin, steps] = [text("causal"), ints(0, 0, 0, 0), ints(1, 1, 1, 1)];
let position = 0;
const norm = (x: Handle, scale: Handle) =>
  result(mlx.mlx_fast_rms_norm(out, x, scale, config.rms_norm_eps, s));
const rotate = (x: Handle) =>
  result(mlx.mlx_fast_rope(out, x, headSize, false, ropeBase, 1, position, null, s));
const attend = (q: Handle, k: Handle, v: Handle, scale = headSize ** -0.5) =>
  result(mlx.mlx_fast_scaled_dot_product_attention(out, q, k, v, scale, causal, null, null, false, s));

/** Runs `length` tokens through the layers, and adds them to the caches. */
function forward(tokens: Handle, length: number): Handle {
  const [start, stop] = [ints(0, 0, position, 0), ints(1, keyHeads, position + length, headSize)];
  const [split, joined] = [ints(1, length, -1, headSize), ints(1, length, -1)];
  const project = (x: Handle, w: Handle) => swap(reshape(matmul(x, w), split), 1);
  function extend(cache: Handle[], i: number, fresh: Handle): Handle {
    temporaries.push(cache[i]);
    const code = mlx.mlx_slice_update(out, cache[i], fresh, start, 4, stop, 4, steps, 4, s);
    cache[i] = keep(result(code));
    return result(mlx.mlx_slice(out, cache[i], origin, 4, stop, 4, steps, 4, s));
  }

  let x = result(mlx.mlx_take_axis(out, embedding, tokens, 0, s));
  for (const layer of layers) {
    let h = norm(x, layer.norms[0]);
    const keys = extend(layer.cache, 0, rotate(project(h, layer.k)));
    const values = extend(layer.cache, 1, project(h, layer.v));
    h = attend(rotate(project(h, layer.q)), keys, values);
    x = add(x, matmul(reshape(swap(h, 1), joined), layer.o));
    h = norm(x, layer.norms[1]);
    x = add(x, matmul(multiply(silu(matmul(h, layer.gate)), matmul(h, layer.up)), layer.down));
  }
  position += length;
  return x;
}

/** Starts computing the token after `token` in the background. */
function predict(token: Handle): Handle {
  const logits = matmul(norm(forward(token, 1), finalNorm), output);
  // mlx-lm picks from rounded log-probabilities, which can tie where the logits do not.
  const total = result(mlx.mlx_logsumexp(out, logits, true, s));
  const scores = result(mlx.mlx_subtract(out, logits, total, s));
  const next = keep(result(mlx.mlx_argmax_axis(out, scores, -1, false, s)));
  while (temporaries.length > 0) mlx.mlx_array_free(temporaries.pop());
  const wanted = mlx.mlx_vector_array_new_value(next);
  check(mlx.mlx_async_eval(wanted));
  mlx.mlx_vector_array_free(wanted);
  return next;
}

const item = ints(0);
/** Waits for a token, and frees it. */
function take(token: Handle): number {
  check(mlx.mlx_array_item_int32(item, token));
  mlx.mlx_array_free(token);
  return read.i32(ptr(item));
}

function tokenArray(tokens: number[]): Handle {
  return result(mlx.mlx_array_set_data(out, ints(...tokens), ints(1, tokens.length), 2, INT32));
}

const given = prompt.map(Number);
if (given.length > 1) forward(tokenArray(given.slice(0, -1)), given.length - 1);
const tokens: number[] = [];
let started = 0;
for (let token = predict(tokenArray(given.slice(-1))); tokens.length < count; ) {
  // The next step's graph is built while this one is computed.
  const next = tokens.length + 1 < count ? predict(token) : token;
  tokens.push(take(token));
  started ||= performance.now();
  token = next;
}
const seconds = (performance.now() - started) / 1000;
console.log(JSON.stringify({ tokens, tokens_per_second: (count - 1) / seconds }));
