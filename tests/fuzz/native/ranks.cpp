// An executor whose peer sends it well-sealed nonsense stays within its memory, and ends each call.
#include "engine/executor/executor.hpp"
#include "pair.hpp"

namespace plait::fuzz {
namespace {

using namespace executor;

constexpr uint64_t group_id = uint64_t{1} << 40, raw_id = group_id + 1;
constexpr uint32_t key = 1;
constexpr Geometry geometry{2, 80 << 10};  // long enough for a payload to be lent

// Side 0 is the executor. Side 1 has a bare mesh, so that it can say anything.
class Session {
 public:
  Session(const Terms& terms, const Call& call, Input& input)
      : input_(input),
        call_(call),
        verify_(Verify(input.below(3))),
        pair_(terms, input),
        rogue_(pair_[1], witness_, geometry, verify_, links(1)) {
    auto executor =
        std::make_unique<Executor>(pair_[0], group_id, 0, geometry, verify_, links(0), millisecond);
    pair_[0].hire(group_id, std::move(executor));
  }

  void run() {
    while (!input_.empty()) {
      step();
      loans_.collect(pair_[0]);
      for (const Event& event : std::exchange(pair_[1].events(), {})) {
        if (event.id != raw_id && rogue_.owns(event)) rogue_.read(pair_.now, event);
      }
    }
    loans_.close(pair_);
  }

 private:
  // Kept between runs, since allocating it would take most of the time.
  static uint8_t* staging(int side) {
    static std::vector<uint8_t> memory[] = {std::vector<uint8_t>(geometry.size()),
                                            std::vector<uint8_t>(geometry.size())};
    return memory[side].data();
  }

  std::vector<LinkSetup> links(int side) {
    std::memset(staging(side), 0, geometry.size());
    pair_[side].regions().add(key, {staging(side), geometry.size()});
    std::vector<LinkSetup> links(2);
    links[1 - side] = {Pair::qp_of(side), key, key, staging(side)};
    return links;
  }

  Executor& executor() { return static_cast<Executor&>(*pair_[0].rouse(group_id)); }

  void step() {
    switch (input_.below(12)) {
      case 0:
        return start();
      case 1:
        return transfer();
      case 2:
      case 3:
      case 4:
        return send_message();
      case 5:
        return send_notice();
      case 6:
        return send_raw();
      case 7:
        pair_.now += millisecond << input_.below(4);
        return void(executor().awaited());
      default:
        for (int round = 0; round < 4; ++round) pair_.exchange();
    }
  }

  // Few sizes, so that what is sent often fits what is expected.
  uint32_t any_size() {
    constexpr uint32_t sizes[] = {0, 8, 16, 64, 128, 4096, geometry.slice};
    return sizes[input_.one_in(16) ? input_.below(7) : input_.below(5)];
  }

  void start() {
    Call call = call_;
    const uint32_t size = any_size();
    uint8_t* memory = loans_.lend(size * (call.plan->blocks[0] + call.plan->blocks[1]));
    for (const int side : {0, 1}) {
      for (uint32_t block = 0; block < call.plan->blocks[side]; ++block, memory += size) {
        call.blocks[side].push_back({memory, size});
      }
    }
    call.id = loans_.last();
    executor().start(std::move(call));
  }

  void transfer() {
    const uint32_t size = any_size();
    uint8_t* memory = loans_.lend(size);
    const Transfer transfer{loans_.last(), 1, input_.below(2), Element::float64, {memory, size}};
    input_.one_in(2) ? executor().send(transfer) : executor().receive(transfer);
  }

  Payload any_payload(uint32_t size) {
    std::vector<uint8_t>& bytes = payloads_.emplace_back(size);
    std::ranges::copy(input_.bytes(std::min<size_t>(size, input_.below(64))), bytes.begin());
    return {bytes.data(), size};
  }

  Trailer any_trailer(bool of_call) {
    Trailer trailer{input_.below(3), {input_.below(5), input_.below(2)}, any_size()};
    if (of_call) trailer.signature = call_.signature;
    if (input_.one_in(4)) input_.tamper({reinterpret_cast<uint8_t*>(&trailer), sizeof trailer});
    return trailer;
  }

  void send_message() {
    const uint32_t lane = input_.below(geometry.all_lanes());
    const Payload payload = any_payload(any_size());
    const Trailer trailer = any_trailer(lane < geometry.lanes);
    if (rogue_.has_room(0, lane, payload.size)) {
      rogue_.send(pair_.now, 0, lane, rogue_.wrap(payload), trailer);
    }
  }

  void send_notice() {
    std::array<uint8_t, sizeof(Failure)> body{};
    std::ranges::copy(input_.bytes(input_.below(body.size())), body.begin());
    rogue_.notify(pair_.now, 0, Notice(input_.below(Geometry::notices)), body);
  }

  void send_raw() {
    const uint64_t lane_start = geometry.start(input_.below(geometry.all_lanes()));
    const uint64_t address = input_.one_in(2) ? lane_start + input_.any()  //
                                              : input_.any<uint32_t>() % geometry.size();
    pair_[1].post(pair_.now, Pair::qp_of(1),
                  {.id = raw_id,
                   .source = any_payload(any_size()),
                   .address = address,
                   .key = key,
                   .immediate = input_.any<uint32_t>(),
                   .has_immediate = input_.one_in(2)});
  }

  Input& input_;
  const Call& call_;
  const Verify verify_;
  std::deque<std::vector<uint8_t>> payloads_;
  Loans loans_;
  Pair pair_;
  Witness witness_{1};
  Mesh rogue_;
};

}  // namespace

void ranks(const Terms& terms, const Call& call, Input input) { Session(terms, call, input).run(); }

}  // namespace plait::fuzz
