#include "jit/scopes.h"

namespace treadle::jit {
namespace {

bool waits_in_metal(std::string_view name) {
  if (name.starts_with("simd_") || name.starts_with("quad_")) {
    name.remove_prefix(5);
    // The bare prefix is one that a macro completes.
    return name.empty() || name.starts_with("shuffle") || name.starts_with("prefix_") ||
           is_among(name,
                    "sum product min max and or xor all any ballot vote broadcast "
                    "broadcast_first is_first active_threads_mask");
  }
  return is_among(name,
                  "threadgroup_barrier simdgroup_barrier simdgroup_load simdgroup_store "
                  "simdgroup_multiply simdgroup_multiply_accumulate simdgroup_matrix "
                  "simdgroup_float8x8 simdgroup_half8x8 simdgroup_bfloat8x8");
}

bool waits_in_cuda(std::string_view name) {
  return name.starts_with("__sync") || name.starts_with("shfl") ||
         (name.starts_with("__") && name.ends_with("_sync")) ||
         is_among(name,
                  "__activemask sync tiled_partition thread_block_tile reduce any all ballot "
                  "inclusive_scan exclusive_scan");
}

bool reads_atomic(std::string_view name) {
  return name.starts_with("atomic_fetch_") ||
         is_among(name,
                  "atomic_load_explicit atomic_exchange_explicit atomicCAS atomicExch "
                  "atomic_compare_exchange_weak_explicit atomicAdd atomicOr");
}

int condition_of(const Tokens& tokens, int keyword) {
  return keyword + 1 + tokens.is(keyword + 1, "constexpr");
}

// The position after the statement that starts at `i`.
int end_of_statement(const Tokens& tokens, int i) {
  std::vector<bool> is_if;  // Of each statement whose body is being read.
  for (;;) {
    while (tokens[i].kind == Token::Kind::directive || tokens.is(i, "if for while switch do")) {
      if (tokens.is(i, "if do")) is_if.push_back(tokens.is(i, "if"));
      const bool has_condition = tokens.is(i, "if for while switch");
      i = has_condition ? tokens.after(condition_of(tokens, i)) : i + 1;
    }
    if (!tokens.is(i, "{")) {
      while (!tokens.is_end(i) && !tokens.is(i, "; }")) i = tokens.after(i);
    }
    if (tokens.is(i, "{ ;")) i = tokens.after(i);
    for (; !is_if.empty() && !(is_if.back() && tokens.is(i, "else")); is_if.pop_back()) {
      if (!is_if.back()) i = tokens.after(i + 1) + 1;
    }
    if (is_if.empty()) return i;
    is_if.pop_back();
    ++i;
  }
}

// The `while` of a `do`, which has no body.
bool ends_do(const Tokens& tokens, int i) {
  if (!tokens.is(i, "while")) return false;
  const int next = tokens.after(i + 1);
  if (tokens.is(i - 1, "}")) return tokens.is(tokens[i - 1].partner - 1, "do");
  if (!tokens.is(next, ";") && !tokens.is_end(next)) return false;
  for (int at = i - 1; at > tokens[i].outer; --at) {
    if (tokens.is(at, "do") && end_of_statement(tokens, at + 1) == i) return true;
  }
  return false;
}

// A loop with no count, which may be waiting for another thread to change an atomic.
bool polls(const Tokens& tokens, int i, const Names& atomics) {
  const bool is_open = tokens.is(i, "while do") ||
                       (tokens.is(i, "for") && tokens.is(i + 2, ";") && tokens.is(i + 3, ";"));
  return is_open && !ends_do(tokens, i) && tokens.mentions(atomics, i, end_of_statement(tokens, i));
}

// Adds the functions and macros that use one of `names`. True if there was a new one.
bool add_users(const Tokens& tokens, Names& names) {
  const std::size_t before = names.size();
  for (int i = 0; i < tokens.size(); ++i) {
    const int name = name_of_definition(tokens, i);
    if (tokens.is_name(name) && tokens.mentions(names, i, tokens.after(i)))
      names.insert(tokens[name].text);
  }
  return names.size() > before;
}

bool is_in_function(const Tokens& tokens, int i) {
  for (int at = tokens[i].outer; at >= 0; at = tokens[at].outer) {
    if (tokens.is(at, "{") && name_of_definition(tokens, at) >= 0) return true;
  }
  return false;
}

// Whether only some lanes may wait in the statement that ends at `semicolon`.
bool waits_conditionally(const Tokens& tokens, int semicolon, const Names& waiting) {
  bool waits = false;
  for (int i = semicolon - 1; !tokens.is_end(i) && !tokens.is(i, "; { }"); --i) {
    if (waits && tokens.is(i, "? && ||")) return true;
    waits |= waiting.contains(tokens[i].text);
  }
  return false;
}

void add_statement_scopes(Tokens& tokens, int i, bool is_polling) {
  tokens.prepend(i, "TREADLE_STATEMENT ");
  const int head_end = tokens.is(i, "do") ? i : tokens[condition_of(tokens, i)].partner;
  if (head_end < 0) return;
  if (tokens.is(i, "switch")) {
    bool in_label = false;
    for (int at = head_end + 2; at < tokens[head_end + 1].partner; at = tokens.after(at)) {
      if (in_label && tokens.is(at, ":")) tokens.append(at, " TREADLE_STATEMENT;");
      in_label = tokens.is(at, "case default") || (in_label && !tokens.is(at, ":"));
    }
  } else if (tokens.is(i, "if")) {
    tokens.append(head_end, " TREADLE_SCOPE(part, 0) ");
    const int otherwise = end_of_statement(tokens, head_end + 1);
    if (tokens.is(otherwise, "else")) tokens.append(otherwise, " TREADLE_SCOPE(part, 1) ");
  } else {
    tokens.append(head_end, is_polling ? " TREADLE_SCOPE(polling_turn) " : " TREADLE_SCOPE(turn) ");
  }
}

void add_scopes_to(Tokens& tokens, bool is_body, const Names& waiting, const Names& atomics) {
  for (int i = 0; i < tokens.size(); ++i) {
    if (tokens.is(i, "if for while switch do")) {
      if (!ends_do(tokens, i) && tokens.mentions(waiting, i, end_of_statement(tokens, i)))
        add_statement_scopes(tokens, i, polls(tokens, i, atomics));
    } else if (tokens.is(i, "{")) {
      if (name_of_definition(tokens, i) >= 0 && tokens.mentions(waiting, i, tokens.after(i)))
        tokens.append(i, " TREADLE_CALL ");
    } else if (tokens.is(i, ";") && !tokens.is(i + 1, "else") && !ends_do(tokens, i + 1)) {
      const bool is_statement = tokens[i].outer < 0 ? is_body
                                                    : tokens.is(tokens[i].outer, "{") &&
                                                          (is_body || is_in_function(tokens, i));
      if (is_statement && waits_conditionally(tokens, i, waiting))
        tokens.append(i, " TREADLE_STATEMENT;");
    }
  }
}

}  // namespace

int name_of_definition(const Tokens& tokens, int i) {
  if (tokens[i].kind == Token::Kind::define) return i + 1;
  if (!tokens.is(i, "{")) return -1;
  int statement = i;
  while (statement < tokens[i].partner && !tokens.is(statement, ";")) ++statement;
  if (!tokens.is(statement, ";")) return -1;  // An initialiser.
  int at = i - 1;
  while (tokens.is_name(at) || tokens.is(at, "-> :: * &")) --at;
  if (!tokens.is(at, ") ]") ||
      tokens.mentions({"do", "else", "struct", "class", "namespace"}, at, i))
    return -1;
  if (tokens.is(at, ")")) at = tokens[at].partner - 1;
  if (tokens.is(at, "]")) {
    at = tokens[at].partner;
    const bool is_lambda = !tokens.is_name(at - 1) && !tokens.is(at - 1, "]");
    return is_lambda ? at - 2 : -1;
  }
  if (tokens.is(at - 1, "struct class union")) return -1;  // It is an attribute, such as alignas.
  return tokens.is_name(at) && !tokens.is(at, "if constexpr for while switch") ? at : -1;
}

bool is_waiting_call(std::string_view name, Language language) {
  return language == Language::metal ? waits_in_metal(name) : waits_in_cuda(name);
}

Waits find_waits(const Tokens& header, const Tokens& body, Language language) {
  Names waiting;
  Names atomics;
  for (const Tokens* part : {&header, &body}) {
    for (int i = 0; i < part->size(); ++i) {
      const std::string& text = (*part)[i].text;
      if (part->is_name(i) && is_waiting_call(text, language)) waiting.insert(text);
      if (part->is_name(i) && reads_atomic(text)) atomics.insert(text);
    }
  }
  const auto close = [&](Names& names) {
    for (bool grew = !names.empty(); grew;)
      grew = add_users(header, names) || add_users(body, names);
  };
  close(atomics);
  for (const Tokens* part : {&header, &body}) {
    for (int i = 0; i < part->size(); ++i) {
      if (polls(*part, i, atomics)) waiting.insert(atomics.begin(), atomics.end());
    }
  }
  close(waiting);
  return {waiting, atomics};
}

bool add_scopes(Tokens& header, Tokens& body, Language language) {
  const auto [waiting, atomics] = find_waits(header, body, language);
  if (waiting.empty()) return false;
  add_scopes_to(header, false, waiting, atomics);
  add_scopes_to(body, true, waiting, atomics);
  return true;
}

}  // namespace treadle::jit
