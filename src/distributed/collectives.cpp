#include "backends/cpu/backend.h"
#include "distributed/communicator.h"
#include "graph/exchange.h"
#include "ops/rules.h"
#include "treadle/ops/indexing.h"

namespace treadle::distributed {
namespace {

using detail::CommunicatorPtr;
using detail::GroupAccess;

// Exported functions hold these numbers.
enum class Kind : std::uint8_t {
  all_sum,
  all_max,
  all_min,
  all_gather,
  gather_parameter,
  sum_scatter,
  send,
  recv,
};

struct Names {
  const char* op;
  const char* graph;
};
constexpr Names names[] = {
    {"all_sum", "Sum AllReduce"},
    {"all_max", "Max AllReduce"},
    {"all_min", "Min AllReduce"},
    {"all_gather", "AllGather"},
    {"all_gather", "AllGather"},
    {"sum_scatter", "Sum ReduceScatter"},
    {"send", "Send"},
    {"recv", "Recv"},
};
const Names& names_of(Kind kind) { return names[static_cast<int>(kind)]; }

Array apply(Kind kind, const Array& x, const CommunicatorPtr& ranks, int peer, Stream s);

// A file can name no group but that of all ranks.
Index exported_size(const char* op, const CommunicatorPtr& ranks) {
  require(ranks->is_world(), op, "an op on a group that `split` made cannot be exported");
  return ranks->size();
}

Group imported_group(Index size) {
  const Group world = init();
  require(world.size() == size, "import_function",
          "the function was exported for {} ranks, but there are {}", size, world.size());
  return world;
}

std::string text_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    return caught.what();
  } catch (...) {
    return "an unknown error";
  }
}

// The part of the gradient that belongs to this rank's `x`, of which `extreme` is the greatest or
// least over the ranks.
Array share_of_extreme(const Array& x, const Array& extreme, const Group& group) {
  const Array holds = astype(logical_or(equal(x, extreme), isnan(x)), Dtype::float32);
  const Dtype precision = x.dtype() == Dtype::float64 ? Dtype::float64 : Dtype::float32;
  return astype(holds, precision) / all_sum(stop_gradient(holds), group);
}

class Collective final : public Exchange {
 public:
  Collective(Kind kind, CommunicatorPtr ranks, int peer)
      : kind_(kind), ranks_(std::move(ranks)), peer_(peer) {}

  const char* name() const override { return names_of(kind_).graph; }
  PrimitivePtr again() const override { return primitive<Collective>(kind_, ranks_, peer_); }

  bool evaluate_directly(const Call& call) const override {
    OptionalArray in;
    try {
      in = prepare(call);
    } catch (...) {
      abandon(std::current_exception());
      throw;
    }
    const Node& out = call.out();
    const Node& given = in ? node(*in) : out;
    const detail::Intent intent{names_of(kind_).op, given.dtype, given.size};
    switch (kind_) {
      case Kind::all_sum: ranks_->all_reduce(intent, Fn::add, given.data, out.data); break;
      case Kind::all_max: ranks_->all_reduce(intent, Fn::maximum, given.data, out.data); break;
      case Kind::all_min: ranks_->all_reduce(intent, Fn::minimum, given.data, out.data); break;
      case Kind::all_gather:
      case Kind::gather_parameter: ranks_->all_gather(intent, given.data, out.data); break;
      case Kind::sum_scatter: ranks_->sum_scatter(intent, given.data, out.data); break;
      case Kind::send: ranks_->send(in.value(), peer_); break;
      case Kind::recv: ranks_->receive(intent, out.data, peer_); break;
    }
    return true;
  }

  void abandon(const std::exception_ptr& error) const override {
    if (kind_ == Kind::send) {
      ranks_->abandon_send(text_of(error), peer_);
    } else if (kind_ == Kind::recv) {
      ranks_->receive({}, nullptr, peer_);
    } else {
      ranks_->abandon_collective(text_of(error));
    }
  }

  bool is_differentiable() const override { return kind_ != Kind::recv; }

  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& /*wanted*/) const override {
    return Partials{pull_back(site, only(cotangents))};
  }

  std::optional<Partials> jvp(const Site& site, const Partials& tangents) const override {
    const Array& tangent = only(tangents);
    if (kind_ == Kind::send) return Partials{tangent};
    if (kind_ != Kind::all_max && kind_ != Kind::all_min) return Partials{site.with(0, tangent)};
    const Array share = share_of_extreme(site.inputs[0], site.output, group());
    return Partials{all_sum(where(equal(share, 0), 0, tangent * share), group())};
  }

  std::optional<Arrays> vmap(const Site& /*site*/, const Inputs& inputs,
                             const Flags& /*batched*/) const override {
    if (kind_ == Kind::send || is_reduction())
      return Arrays{apply(kind_, inputs[0], ranks_, peer_, {})};
    return Arrays{swapaxes(apply(kind_, swapaxes(inputs[0], 0, 1), ranks_, peer_, {}), 0, 1)};
  }

  Recipe recipe(const Site& site) const override {
    const Index size = exported_size(names_of(kind_).op, ranks_);
    if (kind_ != Kind::recv) return {"collective", {size, Index{peer_}, static_cast<Index>(kind_)}};
    return {"recv", {size, Index{peer_}, site.output.shape(), attribute(site.output.dtype())}};
  }

 private:
  Group group() const { return GroupAccess::group(ranks_); }
  bool is_reduction() const { return kind_ <= Kind::all_min; }

  // Gives the output its memory. Returns the input, if there is one, in row-major order.
  OptionalArray prepare(const Call& call) const {
    Node& out = call.out();
    if (kind_ == Kind::recv) {
      allocate(out);
      return std::nullopt;
    }
    const Node& given = call.in();
    const bool is_dense = is_row_major(given.shape, given.strides);
    const bool is_spare = !is_dense || is_donatable(call.inputs[0]);
    Array in = is_dense ? call.inputs[0] : cpu::dense_copy(given, given.shape);
    if (kind_ == Kind::send || (is_reduction() && is_spare)) {
      share(out, node(in), row_major_strides(out.shape));
    } else {
      allocate(out);
    }
    return in;
  }

  Array pull_back(const Site& site, const Array& cotangent) const {
    const Array& x = site.inputs[0];
    switch (kind_) {
      case Kind::all_sum: return sum_gradients(cotangent, group());
      case Kind::all_max:
      case Kind::all_min: {
        const Array share = share_of_extreme(x, site.output, group());
        return where(equal(share, 0), 0, sum_gradients(cotangent, group()) * share);
      }
      case Kind::all_gather:
        return subscript(
            unflatten(sum_gradients(cotangent, group()), 0, {ranks_->size(), x.shape(0)}),
            {Index{ranks_->rank()}});
      case Kind::gather_parameter: return sum_scatter(cotangent, group()) / ranks_->size();
      case Kind::sum_scatter: return sum_gradients(all_gather(cotangent, group()), group());
      default: return cotangent;
    }
  }

  Kind kind_;
  CommunicatorPtr ranks_;
  int peer_;
};

// The transpose of `all_sum`: a value that the ranks share becomes each one's own.
struct SumGradients final : Differentiable {
  explicit SumGradients(CommunicatorPtr communicator) : ranks(std::move(communicator)) {}
  const char* name() const override { return "SumGradients"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"sum_gradients", {exported_size("sum_gradients", ranks)}};
  }
  bool evaluate_directly(const Call& call) const override {
    share(call.out(), call.in(), call.in().strides);
    return true;
  }
  OptionalArray pull_back(const Site& /*site*/, const Array& cotangent,
                          std::size_t /*input*/) const override {
    return all_sum(cotangent, GroupAccess::group(ranks));
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }

  CommunicatorPtr ranks;
};

void require_peer(Kind kind, const CommunicatorPtr& ranks, int peer) {
  const Group group = GroupAccess::group(ranks);
  require(peer >= 0 && peer < group.size() && peer != group.rank(), names_of(kind).op,
          "the other end must be another rank of the group, got {} on rank {} of {}", peer,
          group.rank(), group.size());
}

Array apply(Kind kind, const Array& x, const CommunicatorPtr& ranks, int peer, Stream s) {
  if (kind == Kind::send) require_peer(kind, ranks, peer);
  if (!ranks) return x;
  // Between two ranks, there is one addition and so one rounding in any case.
  const bool sums = kind == Kind::all_sum || kind == Kind::sum_scatter;
  if (sums && is_half(x.dtype()) && ranks->size() > 2)
    return astype(apply(kind, astype(x, Dtype::float32, s), ranks, peer, s), x.dtype(), s);

  Shape shape = x.shape();
  if (kind == Kind::all_gather || kind == Kind::gather_parameter) {
    if (shape.empty()) return apply(kind, expand_dims(x, 0, s), ranks, peer, s);
    checked_count("all_gather", {ranks->size(), shape[0], element_count(part(shape, 1))});
    shape[0] *= ranks->size();
  } else if (kind == Kind::sum_scatter) {
    require(!shape.empty() && shape[0] % ranks->size() == 0, "sum_scatter",
            "the first axis must divide among {} ranks, got shape {}", ranks->size(), shape);
    shape[0] /= ranks->size();
  }
  return make_array(std::move(shape), x.dtype(), primitive<Collective>(kind, ranks, peer), {x}, s);
}

const Builder collective_builder("collective", [](const Ingredients& in) {
  require(in.index(2) >= 0 && in.index(2) < static_cast<Index>(Kind::recv), "import_function",
          "there is no collective {}", in.index(2));
  return Arrays{apply(static_cast<Kind>(in.index(2)), in.input(0),
                      GroupAccess::communicator(imported_group(in.index(0))), in.integer(1), {})};
});
const Builder recv_builder("recv", [](const Ingredients& in) {
  return Arrays{recv(in.shape(2), in.dtype(3), in.integer(1), imported_group(in.index(0)))};
});
const Builder sum_gradients_builder("sum_gradients", [](const Ingredients& in) {
  return Arrays{sum_gradients(in.input(0), imported_group(in.index(0)))};
});

}  // namespace

Array all_sum(const Array& x, const std::optional<Group>& group, Stream s) {
  return apply(Kind::all_sum, x, GroupAccess::communicator(group), 0, s);
}

Array all_max(const Array& x, const std::optional<Group>& group, Stream s) {
  return apply(Kind::all_max, x, GroupAccess::communicator(group), 0, s);
}

Array all_min(const Array& x, const std::optional<Group>& group, Stream s) {
  return apply(Kind::all_min, x, GroupAccess::communicator(group), 0, s);
}

Array all_gather(const Array& x, const std::optional<Group>& group, Stream s) {
  return apply(Kind::all_gather, x, GroupAccess::communicator(group), 0, s);
}

Array gather_parameter(const Array& shard, const std::optional<Group>& group, Stream s) {
  return apply(Kind::gather_parameter, shard, GroupAccess::communicator(group), 0, s);
}

Array sum_scatter(const Array& x, const std::optional<Group>& group, Stream s) {
  return apply(Kind::sum_scatter, x, GroupAccess::communicator(group), 0, s);
}

Array send(const Array& x, int destination, const std::optional<Group>& group, Stream s) {
  return apply(Kind::send, x, GroupAccess::communicator(group), destination, s);
}

Array recv(const Shape& shape, Dtype dtype, int source, const std::optional<Group>& group,
           Stream s) {
  const CommunicatorPtr ranks = GroupAccess::communicator(group);
  require_peer(Kind::recv, ranks, source);
  checked_count("recv", shape);
  return make_array(shape, dtype, primitive<Collective>(Kind::recv, ranks, source), {}, s);
}

Array recv_like(const Array& x, int source, const std::optional<Group>& group, Stream s) {
  return recv(x.shape(), x.dtype(), source, group, s);
}

Array sum_gradients(const Array& x, const std::optional<Group>& group, Stream s) {
  const CommunicatorPtr ranks = GroupAccess::communicator(group);
  return ranks ? make_array(x.shape(), x.dtype(), primitive<SumGradients>(ranks), {x}, s) : x;
}

}  // namespace treadle::distributed
