#include "jit/lanes/library.h"

#include "jit/dialects.h"
#include "jit/scopes.h"

namespace treadle::jit::lanes {
namespace {

struct Row {
  const char* name;
  const char* callee;  // With `@` for the lanes in a group.
  bool is_uniform = false;
};

constexpr Row simd_and_quad_rows[] = {
    {"sum", "fold<@, treadle::jit::Add>", true},
    {"product", "fold<@, treadle::jit::Multiply>", true},
    {"max", "fold<@, treadle::jit::Larger>", true},
    {"min", "fold<@, treadle::jit::Smaller>", true},
    {"and", "fold<@, treadle::jit::And>", true},
    {"or", "fold<@, treadle::jit::Or>", true},
    {"xor", "fold<@, treadle::jit::Xor>", true},
    {"broadcast_first", "fold<@, treadle_lanes::First>", true},
    {"prefix_inclusive_sum", "scan<@, true, 0, treadle::jit::Add>"},
    {"prefix_exclusive_sum", "scan<@, false, 0, treadle::jit::Add>"},
    {"prefix_inclusive_product", "scan<@, true, 1, treadle::jit::Multiply>"},
    {"prefix_exclusive_product", "scan<@, false, 1, treadle::jit::Multiply>"},
    {"broadcast", "metal_shuffle<@, treadle_lanes::Named>"},
    {"shuffle", "metal_shuffle<@, treadle_lanes::Named>"},
    {"shuffle_down", "metal_shuffle<@, treadle_lanes::Down>"},
    {"shuffle_up", "metal_shuffle<@, treadle_lanes::Up>"},
    {"shuffle_xor", "metal_shuffle<@, treadle_lanes::Across>"},
    {"shuffle_rotate_down", "metal_shuffle<@, treadle_lanes::RotatedDown>"},
    {"shuffle_rotate_up", "metal_shuffle<@, treadle_lanes::RotatedUp>"},
};

// No name is in both languages.
constexpr Row other_rows[] = {
    {"simd_any", "any", true},
    {"simd_all", "all", true},
    {"simd_is_first", "is_first"},
    {"simdgroup_barrier", "meet", true},
    {"__syncwarp", "meet", true},
    {"__activemask", "mask", true},
    {"__shfl_sync", "cuda_shuffle<treadle_lanes::Wrapped>"},
    {"__shfl_up_sync", "cuda_shuffle<treadle_lanes::Up>"},
    {"__shfl_down_sync", "cuda_shuffle<treadle_lanes::Down>"},
    {"__shfl_xor_sync", "cuda_shuffle<treadle_lanes::Across>"},
    {"__ballot_sync", "cuda_ballot"},
    {"__any_sync", "cuda_vote<false>"},
    {"__all_sync", "cuda_vote<true>"},
};

bool has_reference(const Tokens& tokens, int first, int last) {
  for (int i = first; i < last; ++i) {
    if (tokens.is(i, "& &&")) return true;
  }
  return false;
}

void add_types(const Tokens& tokens, int keyword, Definitions& definitions) {
  const bool is_alias = tokens.is(keyword, "typedef using");
  if (!is_alias && tokens.is(keyword - 1, "< ,")) return;  // A template's parameter.
  int end = keyword + 1;
  for (; !tokens.is_end(end) && !tokens.is(end, is_alias ? ";" : "; { : <");
       end = tokens.after(end)) {
    demand(!is_alias || !tokens.is(end, "& && ["));  // It would hide a reference or an array.
    if (!is_alias && tokens.is_name(end)) definitions.types.insert(tokens[end].text);
  }
  if (tokens.is(keyword, "typedef")) definitions.types.insert(tokens[end - 1].text);
  if (is_alias && tokens.is(keyword + 2, "=")) definitions.types.insert(tokens[keyword + 1].text);
}

Definitions definitions_of(const Tokens& tokens) {
  Definitions definitions;
  for (int i = 0; i < tokens.size(); ++i) {
    demand(!tokens.is(i, "operator"));
    if (tokens.is(i, "struct class union typedef using")) add_types(tokens, i, definitions);
    const int name = name_of_definition(tokens, i);
    if (!tokens.is_name(name)) continue;
    definitions.functions.insert(tokens[name].text);
    if (has_reference(tokens, name, i)) definitions.binding.insert(tokens[name].text);
  }
  for (int i = 0; i < tokens.size();) {
    if (tokens.is_name(i)) definitions.all.insert(tokens[i].text);
    i = tokens.is(i, "(") || name_of_definition(tokens, i) >= 0 ? tokens.after(i) : i + 1;
  }
  definitions.functions.insert(definitions.types.begin(), definitions.types.end());
  definitions.binding.insert(definitions.types.begin(), definitions.types.end());
  return definitions;
}

}  // namespace

std::optional<Meeting> find_meeting(std::string_view name, Language language) {
  if (!is_waiting_call(name, language)) return std::nullopt;
  for (const Row& row : other_rows) {
    if (name == row.name) return Meeting{row.callee, row.is_uniform};
  }
  const bool is_whole = name.starts_with("simd_");
  if (!is_whole && !name.starts_with("quad_")) return std::nullopt;
  for (const Row& row : simd_and_quad_rows) {
    if (name.substr(5) != row.name) continue;
    std::string callee = row.callee;
    callee.replace(callee.find('@'), 1, is_whole ? "32" : "4");
    return Meeting{callee, is_whole && row.is_uniform};
  }
  return std::nullopt;
}

Header read_header(Tokens tokens, const Names& waiting, Language language) {
  demand(!includes_other_files(tokens));
  Header header{tokens};
  header.definitions = definitions_of(tokens);
  for (int i = 0; i < tokens.size(); i = tokens.after(i)) {
    const int name = name_of_definition(tokens, i);
    if (!tokens.is_name(name) || !waiting.contains(tokens[name].text)) continue;
    int first = name;
    while (first > 0 && !tokens.is(first - 1, "; }") && !tokens[first - 1].text.starts_with('#'))
      --first;
    demand(tokens.is(name + 1, "(") && tokens.after(name + 1) == i);
    demand(!is_waiting_call(tokens[name].text, language));
    demand(header.helpers.emplace(tokens[name].text, Helper{first, name, i}).second);
    for (int at = first; at < tokens.after(i); ++at) tokens.replace(at, "");
  }
  header.rest = tokens.output();
  const Tokens rest(header.rest);
  demand(!rest.mentions(waiting, 0, rest.size()));
  demand(language == Language::metal || !mentions_cuda_position(rest));
  return header;
}

}  // namespace treadle::jit::lanes
