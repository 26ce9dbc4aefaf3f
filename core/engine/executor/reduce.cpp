#include "engine/executor/reduce.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace plait::engine::executor {
namespace {

constexpr size_t block_bytes = 2048;  // two of them stay in the first-level cache

// A format says how elements are stored, and in which type they are combined.
template <class T>
struct Plain {
  using Stored = T;
  using Wide = T;
  static T widen(T value) { return value; }
  static T narrow(T value) { return value; }
};

// The conversions have no branches, so that they vectorise. Both round to the nearest even.
struct Bfloat16 {
  using Stored = uint16_t;
  using Wide = float;
  static float widen(uint16_t value) { return std::bit_cast<float>(uint32_t{value} << 16); }
  static uint16_t narrow(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = bits + 0x7FFF + (bits >> 16 & 1);
    return static_cast<uint16_t>(((bits & 0x7FFFFFFF) > 0x7F800000 ? bits | 0x400000 : rounded) >>
                                 16);
  }
};

struct Float16 {
  using Stored = uint16_t;
  using Wide = float;
  static constexpr int32_t rebias = (127 - 15) << 23, infinity = 0x7F800000;

  static int32_t choose(bool first, int32_t a, int32_t b) {
    return b ^ ((a ^ b) & -int32_t{first});
  }

  static float widen(uint16_t value) {
    const int32_t magnitude = value & 0x7FFF;
    const int32_t normal = (magnitude << 13) + rebias + choose(magnitude >= 0x7C00, rebias, 0);
    const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(magnitude) * 0x1p-24f);
    return std::bit_cast<float>(choose(magnitude < 0x400, subnormal, normal) | (value & 0x8000)
                                                                                   << 16);
  }

  static uint16_t narrow(float value) {
    const auto bits = std::bit_cast<int32_t>(value);
    const int32_t magnitude = bits & INT32_MAX;
    const int32_t normal = (magnitude - rebias + 0xFFF + (magnitude >> 13 & 1)) >> 13;
    // Beside one half, a float's last place is that of a subnormal half, so the sum rounds to it.
    const int32_t subnormal =
        std::bit_cast<int32_t>(std::bit_cast<float>(magnitude) + 0.5f) - 0x3F000000;
    const int32_t finite =
        choose(magnitude < rebias + (1 << 23), subnormal, std::min(normal, 0x7C00));
    return static_cast<uint16_t>(choose(magnitude > infinity, 0x7E00, finite) |
                                 (bits >> 16 & 0x8000));
  }
};

template <class T>
T load(const uint8_t* data, size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <Op op, class T>
T combine(T a, T b) {
  if constexpr (op == Op::min) {
    return ((a < b) | (a != a)) ? a : b;  // a NaN wins, as in NumPy and PyTorch
  } else if constexpr (op == Op::max) {
    return ((a > b) | (a != a)) ? a : b;
  } else if constexpr (std::is_floating_point_v<T>) {
    return op == Op::prod ? a * b : a + b;
  } else {
    using Bits = std::make_unsigned_t<std::common_type_t<T, int>>;  // so that overflow wraps
    const auto x = static_cast<Bits>(a), y = static_cast<Bits>(b);
    return static_cast<T>(op == Op::sum    ? x + y
                          : op == Op::prod ? x * y
                          : op == Op::band ? x & y
                          : op == Op::bor  ? x | y
                                           : x ^ y);
  }
}

template <class Format>
class Reducer {
 public:
  using Stored = typename Format::Stored;
  using Wide = typename Format::Wide;
  static constexpr size_t block = block_bytes / sizeof(Wide);

  explicit Reducer(const Reduction& reduction) : reduction_(reduction) {}

  template <Op op>
  void run(std::span<const Term> terms, uint8_t* result, Form form, size_t count) {
    for (size_t start = 0; start < count; start += block) {
      const size_t size = std::min(block, count - start);
      const uint8_t* left = fetch(terms[0], start, size, total_);
      for (const Term& term : terms.subspan(1)) {
        const uint8_t* right = fetch(term, start, size, next_);
        for (size_t i = 0; i < size; ++i) {
          spare_[i] = combine<op>(load<Wide>(left, i), load<Wide>(right, i));
        }
        std::swap(total_, spare_);
        left = reinterpret_cast<const uint8_t*>(total_);
      }
      form == Form::partial
          ? void(std::memmove(result + start * sizeof(Wide), left, size * sizeof(Wide)))
          : finish(left, result + start * sizeof(Stored), size);
    }
  }

 private:
  // A block of the term as `Wide`: where it lies, or converted into `room`.
  const uint8_t* fetch(const Term& term, size_t start, size_t size, Wide* __restrict room) const {
    if (term.form == Form::partial) return term.data + start * sizeof(Wide);
    const uint8_t* data = term.data + start * sizeof(Stored);
    if (std::is_floating_point_v<Wide> && reduction_.op == Op::premul_sum) {
      const auto factor = static_cast<Wide>(reduction_.factor);
      for (size_t i = 0; i < size; ++i) room[i] = Format::widen(load<Stored>(data, i)) * factor;
    } else if constexpr (std::is_same_v<Stored, Wide>) {
      return data;
    } else {
      for (size_t i = 0; i < size; ++i) room[i] = Format::widen(load<Stored>(data, i));
    }
    return reinterpret_cast<const uint8_t*>(room);
  }

  void finish(const uint8_t* total, uint8_t* result, size_t size) {
    if (reduction_.op == Op::avg) {
      using Divisor =
          std::conditional_t<std::is_integral_v<Wide> && sizeof(Wide) < 4, int32_t, Wide>;
      const auto ranks = static_cast<Divisor>(reduction_.ranks);
      for (size_t i = 0; i < size; ++i) spare_[i] = static_cast<Wide>(load<Wide>(total, i) / ranks);
      total = reinterpret_cast<const uint8_t*>(spare_);
    }
    if constexpr (std::is_same_v<Stored, Wide>) {
      std::memmove(result, total, size * sizeof(Stored));
    } else {
      for (size_t i = 0; i < size; ++i) {
        const Stored value = Format::narrow(load<Wide>(total, i));
        std::memcpy(result + i * sizeof value, &value, sizeof value);
      }
    }
  }

  const Reduction& reduction_;
  alignas(64) Wide blocks_[3][block];
  Wide *total_ = blocks_[0], *spare_ = blocks_[1], *next_ = blocks_[2];
};

template <class Format, Op op>
struct Kernel {
  [[gnu::flatten]] static void portable(const Reduction& reduction, std::span<const Term> terms,
                                        uint8_t* result, Form form, size_t count) {
    Reducer<Format>(reduction).template run<op>(terms, result, form, count);
  }

#ifdef __x86_64__
  // Without FMA, so that both versions give the same bits.
  [[gnu::flatten, gnu::target("avx2")]] static void wide(const Reduction& reduction,
                                                         std::span<const Term> terms,
                                                         uint8_t* result, Form form, size_t count) {
    Reducer<Format>(reduction).template run<op>(terms, result, form, count);
  }
#endif

  static auto best() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) return wide;
#endif
    return portable;
  }
};

template <class Format>
auto kernel_for(Op op) {
  if constexpr (std::is_integral_v<typename Format::Wide>) {
    if (op == Op::band) return Kernel<Format, Op::band>::best();
    if (op == Op::bor) return Kernel<Format, Op::bor>::best();
    if (op == Op::bxor) return Kernel<Format, Op::bxor>::best();
  }
  if (op == Op::prod) return Kernel<Format, Op::prod>::best();
  if (op == Op::min) return Kernel<Format, Op::min>::best();
  return op == Op::max ? Kernel<Format, Op::max>::best() : Kernel<Format, Op::sum>::best();
}

template <class Use>
auto with_format(Element element, Use use) {
  switch (element) {
    case Element::float64:
      return use(Plain<double>{});
    case Element::float32:
      return use(Plain<float>{});
    case Element::float16:
      return use(Float16{});
    case Element::bfloat16:
      return use(Bfloat16{});
    case Element::int8:
      return use(Plain<int8_t>{});
    case Element::int16:
      return use(Plain<int16_t>{});
    case Element::int32:
      return use(Plain<int32_t>{});
    case Element::int64:
      return use(Plain<int64_t>{});
    case Element::uint16:
      return use(Plain<uint16_t>{});
    case Element::uint32:
      return use(Plain<uint32_t>{});
    case Element::uint64:
      return use(Plain<uint64_t>{});
    default:
      return use(Plain<uint8_t>{});
  }
}

// A thread may have been told to flush denormals to zero, and any thread may come to reduce.
struct StandardArithmetic {
#ifdef __x86_64__
  static constexpr unsigned standard = 0x1F80, flags = 0x3F;
  const unsigned saved = _mm_getcsr();
  const bool differs = (saved & ~flags) != standard;

  StandardArithmetic() {
    if (differs) _mm_setcsr(standard);
  }
  ~StandardArithmetic() {
    if (differs) _mm_setcsr(saved);
  }
#endif
};

template <class Bits>
const uint8_t* unify_nans(Bits infinity, const uint8_t* data, size_t count,
                          uint8_t* __restrict room) {
  constexpr Bits magnitude = std::numeric_limits<Bits>::max();
  for (size_t i = 0; i < count; ++i) {
    const Bits bits = load<Bits>(data, i);
    const auto unified = static_cast<Bits>(bits | -Bits{Bits(bits & magnitude) > infinity});
    std::memcpy(room + i * sizeof bits, &unified, sizeof bits);
  }
  return room;
}

}  // namespace

size_t size_of(Element element, Form form) {
  return with_format(element, [form]<class Format>(Format) {
    return form == Form::partial ? sizeof(typename Format::Wide) : sizeof(typename Format::Stored);
  });
}

void reduce(const Reduction& reduction, std::span<const Term> terms, uint8_t* result, Form form,
            size_t count) {
  [[maybe_unused]] const StandardArithmetic mode{};
  // A sum of truths is true, as in NumPy and NCCL.
  const Op op =
      reduction.element == Element::boolean && reduction.op == Op::sum ? Op::max : reduction.op;
  with_format(reduction.element, [op]<class Format>(Format) { return kernel_for<Format>(op); })(
      reduction, terms, result, form, count);
}

void Adder::reduce(const Reduction& reduction, std::span<const Term> terms, uint8_t* result,
                   Form form, uint32_t count) {
  executor::reduce(reduction, terms, result, form, count);
  if (count == 0 || !sabotage.strikes()) return;
  const size_t size = size_of(reduction.element, form);
  result[sabotage.random.below(count) * size + bit / 8 % size] ^= 1 << bit % 8;
}

const uint8_t* with_one_nan(Element element, Form form, const uint8_t* data, size_t count,
                            uint8_t* room) {
  if (element > Element::bfloat16) return data;
  switch (size_of(element, form)) {
    case 8:
      return unify_nans<int64_t>(0x7FF0'0000'0000'0000, data, count, room);
    case 4:
      return unify_nans<int32_t>(0x7F80'0000, data, count, room);
    default:
      return unify_nans<int16_t>(element == Element::float16 ? 0x7C00 : 0x7F80, data, count, room);
  }
}

}  // namespace plait::engine::executor
