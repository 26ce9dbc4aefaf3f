// Live engines that are fed altered packets stay within their memory and complete each request
// once.
#include "pair.hpp"

namespace plait::fuzz {
namespace {

constexpr uint32_t region_size = 4096;
const std::vector<uint8_t> untouched(region_size, 0xA5);
enum Key : uint32_t { open, revocable, read_only, anothers, keys };

class Session {
 public:
  Session(const Terms& terms, Input& input) : input_(input), pair_(terms, input) {
    constexpr uint8_t all = may_write | may_read | may_atomic;
    for (const int side : {0, 1}) {
      for (uint32_t key = 0; key < keys; ++key) {
        std::vector<uint8_t>& memory = memory_[side][key];
        memory = untouched;
        pair_[side].regions().add(key, {memory.data(), region_size, key == anothers ? 7u : 0u,
                                        key == read_only ? uint8_t{may_read} : all});
      }
    }
  }

  void run() {
    while (!input_.empty()) {
      step(input_.below(2));
      for (const int side : {0, 1}) loans_.collect(pair_[side]);
    }
    loans_.close(pair_);
    for (const auto& regions : memory_) {
      for (const Key key : {read_only, anothers}) {
        require(regions[key] == untouched, "access is enforced");
      }
    }
  }

 private:
  void step(int side) {
    switch (input_.below(16)) {
      case 0:
      case 1:
      case 2:
        return post(side);
      case 3:
        return post_receive(side);
      case 4:
      case 5:
        return pair_.send();
      case 6:
      case 7:
      case 8:
        return pair_.exchange();
      case 9:
      case 10:
        pair_.wait();
        return pair_.send();
      case 11:
        return administer(side);
      default:
        return pair_.misbehave();
    }
  }

  bool has_verbs() { return pair_[0].format() == Format::metaroce; }

  void post(int side) {
    WorkRequest request;
    if (has_verbs()) {
      request.verb = Verb(input_.below(5));
      request.tag = input_.below(3);
      request.fence = input_.one_in(8);
    }
    const uint32_t size = request.is_atomic() ? 2 * atomic_size : input_.below(region_size);
    request.source = {loans_.lend(size), size};
    request.id = loans_.last();
    request.key = input_.one_in(4) ? input_.below(keys + 1) : open;
    request.address = input_.one_in(8) ? input_.below(2 * region_size) & ~7u : 0;
    request.has_immediate = !request.is_atomic() && input_.one_in(2);
    pair_[side].post(pair_.now, Pair::qp_of(side), request);
  }

  void post_receive(int side) {
    Connection& connection = *pair_[side].find(Pair::qp_of(side));
    if (!has_verbs() || input_.one_in(2)) return connection.post_receives(input_.below(8));
    const uint32_t size = input_.below(2 * region_size);
    uint8_t* data = loans_.lend(size);
    connection.post_receive({loans_.last(), data, size, uint8_t(input_.below(3))});
  }

  void administer(int side) {
    Engine& engine = pair_[side];
    const Port port = input_.below(engine.port_count());
    switch (input_.below(5)) {
      case 0:
        return engine.set_port(pair_.now, port, input_.one_in(2));
      case 1:
        return engine.report_backlog(input_.any<uint16_t>());
      case 2:
        return void(engine.find(Pair::qp_of(side))->stats());
      case 3:
        return engine.probe_path(1 - side, port, 1, input_.any(), {});
      default:
        engine.regions().remove(revocable);
        memory_[side][revocable] = std::vector<uint8_t>();
    }
  }

  Input& input_;
  std::vector<uint8_t> memory_[2][keys];
  Loans loans_;
  Pair pair_;
};

}  // namespace

void engines(const Terms& terms, Input input) { Session(terms, input).run(); }

}  // namespace plait::fuzz
