// Plans, and the executor of one group.
#include "engine/executor/executor.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bind/fields.hpp"
#include "bind/gil.hpp"
#include "bind/host.hpp"
#include "bind/plan.hpp"

namespace plait::bind {

using namespace engine;
using namespace engine::executor;
using namespace nb::literals;

namespace {

using Buffers = nb::typed<nb::tuple, Buffer, nb::ellipsis>;
using Staging = nb::typed<nb::tuple, std::optional<Buffer>, nb::ellipsis>;

struct Peer {
  uint32_t qp = 0, key = 0, peer_key = 0;
};

template <class T>
std::vector<T> records_in(const nb::bytes& bytes) {
  std::vector<T> records(bytes.size() / sizeof(T));
  std::ranges::copy(view(bytes).first(records.size() * sizeof(T)),
                    reinterpret_cast<uint8_t*>(records.data()));
  return records;
}

Block block_of(nb::handle buffer) {
  const auto& pinned = nb::cast<const Buffer&>(buffer);
  return {pinned.data(), pinned.size()};
}

// One block for each buffer, or one buffer cut into `count` equal blocks or into `sizes`.
std::vector<Block> blocks_of(const nb::tuple& buffers, uint32_t count,
                             const std::vector<uint64_t>& sizes) {
  std::vector<Block> blocks;
  for (const nb::handle buffer : buffers) blocks.push_back(block_of(buffer));
  if (blocks.size() != 1 || (count == 1 && sizes.empty())) return blocks;
  Block rest = std::exchange(blocks, {}).front();
  const uint64_t share = rest.size / count;
  for (size_t index = 0; index < (sizes.empty() ? count : sizes.size()); ++index) {
    const uint64_t size = sizes.empty() ? share : sizes[index];
    if (size > rest.size) throw nb::value_error("the sizes exceed the buffer");
    blocks.push_back({rest.data, size});
    rest = {rest.data + size, rest.size - size};
  }
  return blocks;
}

class Group {
 public:
  Group(nb::pointer_and_handle<Host> host, Rank rank, Geometry geometry, Verify verify,
        const std::vector<Peer>& peers, const Staging& staging, Time pulse, nb::object token)
      : host_(*host.p),
        owner_(nb::borrow(host.h)),
        staging_(staging),
        rank_(rank),
        ranks_(static_cast<Rank>(peers.size())) {
    if (rank < 0 || rank >= ranks_ || staging.size() != peers.size() || pulse <= 0 ||
        !geometry.is_valid()) {
      throw nb::value_error("the group's set-up is out of range");
    }
    std::vector<LinkSetup> links(peers.size());
    for (Rank peer = 0; peer < ranks_; ++peer) {
      if (peer == rank) continue;
      const Block block = block_of(staging[peer]);
      if (block.size < geometry.size() || !peers[peer].qp)
        throw nb::value_error("a peer is not set up");
      links[peer] = {peers[peer].qp, peers[peer].key, peers[peer].peer_key, block.data};
    }
    id_ = host_.hold(nb::none(), std::move(token));
    host_.run([&](Engine& engine, Time) {
      engine.hire(id_,
                  std::make_unique<Executor>(engine, id_, rank, geometry, verify, links, pulse));
    });
  }

  Group(const Group&) = delete;

  void start(const PlanHandle& handle, const Reduction& reduction, const Signature& signature,
             bool shared_output, const Buffers& inputs, const Buffers& outputs,
             const std::array<uint32_t, 2>& blocks, const std::vector<uint64_t>& input_sizes,
             const std::vector<uint64_t>& output_sizes, nb::object token) {
    if (blocks[0] == 0 || blocks[1] == 0) throw nb::value_error("a buffer has at least one block");
    Call call{
        0,
        handle.plan,
        reduction,
        signature,
        {blocks_of(inputs, blocks[0], input_sizes), blocks_of(outputs, blocks[1], output_sizes)},
        shared_output};
    call.check(ranks_);
    const uint64_t id = call.id = host_.hold(nb::make_tuple(inputs, outputs), std::move(token));
    command(id, [&](Executor& executor, Time) { executor.start(std::move(call)); });
  }

  void transfer(bool sending, nb::handle buffer, Element element, Rank peer, int64_t tag,
                nb::object token, uint32_t label) {
    if (peer == rank_ || peer >= ranks_ || peer < (sending ? 0 : none))
      throw nb::value_error("no such peer");
    Transfer transfer{0, peer, tag, element, block_of(buffer), label};
    transfer.id = host_.hold(nb::borrow(buffer), std::move(token));
    command(transfer.id, [&](Executor& executor, Time) {
      sending ? executor.send(transfer) : executor.receive(transfer);
    });
  }

  void leave(nb::object token) {
    const uint64_t id = host_.hold(nb::none(), std::move(token));
    command(id, [&](Executor& executor, Time now) { executor.leave(now, id); });
  }

  // Calls `use(executor, now)`. If the executor has gone, reports `id`, if any, as closed.
  template <class Use>
  void command(std::optional<uint64_t> id, Use use) {
    host_.run([&](Engine& engine, Time now) {
      if (Worker* worker = engine.rouse(id_)) return use(static_cast<Executor&>(*worker), now);
      if (id) engine.report({.kind = EventKind::completed, .status = Status::closed, .id = *id});
    });
  }

  // For each rank, or for none if the executor has gone.
  std::vector<LinkCounts> counts() {
    std::vector<LinkCounts> counts;
    command({}, [&](Executor& executor, Time) {
      for (Rank peer = 0; peer < ranks_; ++peer) counts.push_back(executor.counts(peer));
    });
    return counts;
  }

  void miscompute(uint32_t bit, uint64_t count, uint64_t skip, uint64_t seed, bool in_audits) {
    command({}, [&](Executor& executor, Time) {
      executor.adder(in_audits) = {{count, skip, 1, Random(seed)}, bit};
    });
  }

  void close() {
    host_.run([&](Engine& engine, Time) { engine.dismiss(id_); });
    staging_.reset();
  }

 private:
  Host& host_;
  const nb::object owner_;
  nb::object staging_;
  const Rank rank_, ranks_;
  uint64_t id_;
};

// clang-format off
void bind_records(nb::module_& module) {
#define VALUE(name) value(#name, Enum::name)
  {
    using Enum = Element;
    nb::enum_<Enum>(module, "Element", nb::is_arithmetic())
        .VALUE(float64).VALUE(float32).VALUE(float16).VALUE(bfloat16).VALUE(int8).VALUE(int16)
        .VALUE(int32).VALUE(int64).VALUE(uint8).VALUE(uint16).VALUE(uint32).VALUE(uint64)
        .VALUE(boolean);
  }
  {
    using Enum = Op;
    nb::enum_<Enum>(module, "Op", nb::is_arithmetic())
        .VALUE(sum).VALUE(avg).VALUE(premul_sum).VALUE(prod).VALUE(min).VALUE(max).VALUE(band)
        .VALUE(bor).VALUE(bxor);
  }
  {
    using Enum = Failure::Cause;
    nb::enum_<Enum>(module, "Cause")
        .VALUE(mismatch).VALUE(lost).VALUE(left).VALUE(aborted).VALUE(flooded).VALUE(damaged)
        .VALUE(irreplaceable).VALUE(changed).VALUE(miscomputed).VALUE(diverged).VALUE(garbled);
  }
  {
    using Enum = Verify;
    nb::enum_<Enum>(module, "Verify").VALUE(none).VALUE(transfers).VALUE(arithmetic);
  }
#undef VALUE
  {
    using Struct = Reduction;
    record<Struct>(module, "Reduction").FIELD(element).FIELD(op).FIELD(factor).FIELD(ranks);
  }
  {
    using Struct = Geometry;
    record<Struct>(module, "Geometry").FIELD(lanes).FIELD(slice).def_prop_ro("size", &Struct::size);
  }
  {
    using Struct = Peer;
    record<Struct>(module, "GroupPeer").FIELD(qp).FIELD(key).FIELD(peer_key);
  }
  {
    using Struct = LinkCounts;
    record<Struct>(module, "LinkCounts").FIELD(damaged).FIELD(resent);
  }
  {
    using Struct = Trailer;
    record<Struct>(module, "Trailer").FIELD(sequence).FIELD(signature).FIELD(total);
  }
  {
    using Struct = Failure;
    record<Struct>(module, "GroupFailure")
        .FIELD(cause).FIELD(rank).FIELD(other).FIELD(witness).FIELD(theirs).FIELD(ours);
  }
}
// clang-format on

}  // namespace

void bind_executor(nb::module_& module) {
  bind_records(module);
  module.def("element_size", [](Element element) { return size_of(element); }, "element"_a);
  module.def(
      "digest",
      [](const Buffer& buffer, size_t start, size_t end) {
        if (start > end || end > buffer.size()) throw nb::value_error("not within the buffer");
        const WithoutGil unlocked;
        return digest({buffer.data() + start, end - start});
      },
      "buffer"_a, "start"_a, "end"_a, "From 256 bytes on, it is XXH3's.");
  module.def(
      "digests",
      [](const nb::bytes& data) {
        std::map<std::string, uint64_t> digests;
        for (const auto& method : digest_methods()) digests[method.name] = method.run(view(data));
        return digests;
      },
      "data"_a, "By each method that this processor can run.");
  nb::class_<PlanHandle>(module, "Plan")
      .def(
          "__init__",
          [](PlanHandle* self, const nb::bytes& entries, const nb::bytes& operands, uint32_t ranks,
             uint32_t parts, uint32_t scratch) {
            new (self) PlanHandle{std::make_shared<const Plan>(
                records_in<Entry>(entries), records_in<Operand>(operands), ranks, parts, scratch)};
          },
          "entries"_a, "operands"_a, "ranks"_a, "parts"_a, "scratch"_a);

  nb::class_<Group>(module, "Group")
      .def(nb::init<nb::pointer_and_handle<Host>, Rank, Geometry, Verify, const std::vector<Peer>&,
                    const Staging&, Time, nb::object>(),
           "host"_a, "rank"_a, "geometry"_a, "verify"_a, "peers"_a, "staging"_a, "pulse"_a,
           "token"_a, "`token` is reported when the group stops.")
      .def("start", &Group::start, "plan"_a, "reduction"_a, "signature"_a, "shared_output"_a,
           "inputs"_a, "outputs"_a, "blocks"_a, "input_sizes"_a, "output_sizes"_a, "token"_a)
      .def("transfer", &Group::transfer, "sending"_a, "buffer"_a, "element"_a, "peer"_a, "tag"_a,
           "token"_a, "label"_a)
      .def("leave", &Group::leave, "token"_a)
      .def("close", &Group::close)
      .def("counts", &Group::counts)
      .def("miscompute", &Group::miscompute, "bit"_a, "count"_a = 1, "skip"_a = 0, "seed"_a = 0,
           "in_audits"_a = false,
           "For tests: flips that bit in one element of a reduction's result.")
      .def(
          "abort",
          [](Group& self) { self.command({}, [](Executor& executor, Time) { executor.abort(); }); })
      .def("failure",
           [](Group& self) {
             std::optional<Failure> failure;
             self.command({}, [&](Executor& executor, Time) { failure = executor.failure(); });
             return failure;
           })
      .def("awaited", [](Group& self) {
        std::vector<Rank> peers;
        self.command({}, [&](Executor& executor, Time) { peers = executor.awaited(); });
        return peers;
      });
}

}  // namespace plait::bind
