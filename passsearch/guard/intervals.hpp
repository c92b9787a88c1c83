// The arithmetic of analysis/reach/intervals.py, at the launch.
struct Span {
  int64_t low, high;
};

inline Span exactly(int64_t number) { return {number, number}; }

namespace spans {

typedef __int128 Wide;
struct WideSpan {
  Wide low, high;
};

inline Wide least(Wide x, Wide y) { return x < y ? x : y; }
inline Wide most(Wide x, Wide y) { return x > y ? x : y; }
inline WideSpan wide(Span x) { return {x.low, x.high}; }
inline Span narrow(Wide low, Wide high) { return {int64_t(low), int64_t(high)}; }
inline Span whole(int bits) { return narrow(-(Wide(1) << (bits - 1)), (Wide(1) << (bits - 1)) - 1); }

inline Span wrapped(int bits, Wide low, Wide high) {
  const Wide half = Wide(1) << (bits - 1), laps = (low + half) >> bits;
  return laps == (high + half) >> bits ? narrow(low - laps * 2 * half, high - laps * 2 * half) : whole(bits);
}

inline WideSpan as_unsigned(int bits, Span x) {
  const Wide size = Wide(1) << bits;
  return x.low >= 0 ? wide(x) : x.high < 0 ? WideSpan{x.low + size, x.high + size} : WideSpan{0, size - 1};
}

// In 64 bits, since a division of 128 needs a library that an application may not link.
inline Wide quotient(Wide x, Wide y) { return x < 0 ? -Wide(uint64_t(-x) / uint64_t(y)) : Wide(uint64_t(x) / uint64_t(y)); }

inline Span divided(int bits, WideSpan x, Span y) {
  if (y.low <= 0) return whole(bits);
  return wrapped(bits, quotient(x.low, x.low < 0 ? y.low : y.high), quotient(x.high, x.high < 0 ? y.high : y.low));
}

inline Span rest(int bits, WideSpan x, Span y) {
  if (y.low <= 0) return whole(bits);
  if (x.low == x.high && y.low == y.high) return exactly(int64_t(x.low - quotient(x.low, y.low) * y.low));
  return narrow(most(least(x.low, 0), 1 - y.high), least(most(x.high, 0), y.high - 1));
}

inline Span within(Span x, Wide low, Wide high) {
  low = most(x.low, low), high = least(x.high, high);
  return low <= high ? narrow(low, high) : x;
}

inline Span add(int bits, Span x, Span y) { return wrapped(bits, Wide(x.low) + y.low, Wide(x.high) + y.high); }
inline Span sub(int bits, Span x, Span y) { return wrapped(bits, Wide(x.low) - y.high, Wide(x.high) - y.low); }

inline Span mul(int bits, Span x, Span y) {
  const Wide a = Wide(x.low) * y.low, b = Wide(x.low) * y.high, c = Wide(x.high) * y.low, d = Wide(x.high) * y.high;
  return wrapped(bits, least(least(a, b), least(c, d)), most(most(a, b), most(c, d)));
}

inline Span sdiv(int bits, Span x, Span y) { return divided(bits, wide(x), y); }
inline Span udiv(int bits, Span x, Span y) { return divided(bits, as_unsigned(bits, x), y); }
inline Span srem(int bits, Span x, Span y) { return rest(bits, wide(x), y); }
inline Span urem(int bits, Span x, Span y) { return rest(bits, as_unsigned(bits, x), y); }

inline bool is_scaling(Span x, Span factor, Span shift) {
  return x.low >= 0 && factor.low == factor.high && shift.low == shift.high && shift.low >= 0 && shift.low < 32;
}

inline Wide multiplier(Span factor) { return (Wide(1) << 32) + uint32_t(factor.low); }

inline Span mdiv(int bits, Span x, Span factor, Span shift) {
  if (!is_scaling(x, factor, shift)) return whole(bits);
  return wrapped(bits, x.low * multiplier(factor) >> (32 + shift.low), x.high * multiplier(factor) >> (32 + shift.low));
}

inline Span mrem(int bits, Span x, Span factor, Span shift, Span y) {
  if (!is_scaling(x, factor, shift) || y.low != y.high) return whole(bits);
  const Wide unit = Wide(1) << (32 + shift.low), excess = multiplier(factor) * y.low - unit;
  return excess >= 0 && excess < unit && excess * x.high < unit ? srem(bits, x, y) : whole(bits);
}

inline bool is_high_scaling(int bits, Span x, Span factor, Span carry, Span shift) {
  if (factor.low != factor.high || carry.low != carry.high || shift.low != shift.high) return false;
  return uint64_t(carry.low) < 2 && shift.low >= 0 && shift.low < least(bits, 48) && x.low >= 0 && x.high < int64_t(1) << 48;
}

inline Wide low_bits(int bits, int64_t number) { return number & ((Wide(1) << bits) - 1); }

inline Span hdiv(int bits, Span x, Span factor, Span carry, Span shift) {
  if (!is_high_scaling(bits, x, factor, carry, shift)) return whole(bits);
  const Wide by = low_bits(bits, factor.low);
  return wrapped(bits, (x.low + carry.low) * by >> (bits + shift.low), (x.high + carry.low) * by >> (bits + shift.low));
}

inline Span hrem(int bits, Span x, Span factor, Span carry, Span shift, Span y) {
  if (!is_high_scaling(bits, x, factor, carry, shift) || y.low != y.high || y.low <= 0) return whole(bits);
  const Wide unit = Wide(1) << (bits + shift.low), excess = low_bits(bits, factor.low) * y.low - unit;
  if (most(excess, -excess) >> 64) return whole(bits);
  const Wide first = carry.low * unit + (x.low + carry.low) * excess, last = first + (x.high - x.low) * excess;
  return least(first, last) >= 0 && most(first, last) < unit ? srem(bits, x, y) : whole(bits);
}

inline Span mask(int bits, Span x, Span y) {
  if (x.low == x.high && y.low == y.high) return exactly(x.low & y.low);
  if (x.low < 0 && y.low < 0) return whole(bits);
  return narrow(0, least(x.low < 0 ? y.high : x.high, y.low < 0 ? x.high : y.high));
}

inline Span mix(int bits, Span x, Span y) { return x.low >= 0 && y.low >= 0 ? wrapped(bits, 0, Wide(x.high) + y.high) : whole(bits); }
inline Span power(int bits, Span x) { return x.low >= 0 && x.high < bits - 1 ? narrow(Wide(1) << x.low, Wide(1) << x.high) : whole(bits); }
inline Span trunc(int bits, Span x) { return wrapped(bits, x.low, x.high); }
inline Span zext(int bits, Span x) { return wrapped(64, as_unsigned(bits, x).low, as_unsigned(bits, x).high); }
inline Span smin(int, Span x, Span y) { return narrow(least(x.low, y.low), least(x.high, y.high)); }
inline Span smax(int, Span x, Span y) { return narrow(most(x.low, y.low), most(x.high, y.high)); }
inline Span join(int, Span x, Span y) { return narrow(least(x.low, y.low), most(x.high, y.high)); }
inline Span pick(int, Span x, Span y, Span a, Span b) { return x.low < x.high || y.low < y.high ? join(0, a, b) : x.low == y.low ? a : b; }
inline Span meet(int, Span x, Span y) { return within(x, y.low, y.high); }
inline Span under(int, Span x) { return narrow(0, most(x.high, 1) - 1); }
inline Span below(int, Span x, Span y, Span gap) { return within(x, x.low, Wide(y.high) - gap.low); }
inline Span above(int, Span x, Span y, Span gap) { return within(x, Wide(y.low) + gap.low, x.high); }
inline Span uabove(int bits, Span x, Span y, Span gap) { return x.low >= 0 && y.low >= 0 ? above(bits, x, y, gap) : x; }

inline Span ubelow(int bits, Span x, Span y, Span gap) {
  return y.low >= 0 && Wide(y.high) - gap.low <= whole(bits).high ? within(x, 0, Wide(y.high) - gap.low) : x;
}

inline Span turn(int bits, Span counter, Span start, Span step, Span last) {
  const Wide lowest = Wide(last.low) + step.low, highest = Wide(last.high) + step.high;
  Wide count = INT64_MAX;
  if (step.low > 0 && highest <= whole(bits).high) count = quotient(most(least(counter.high, highest) - start.low, 0), step.low);
  if (step.high < 0 && lowest >= whole(bits).low) count = quotient(most(start.high - most(counter.low, lowest), 0), -Wide(step.high));
  return narrow(0, least(count, INT64_MAX));
}

}  // namespace spans
