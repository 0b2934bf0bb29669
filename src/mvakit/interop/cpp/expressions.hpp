// The expression language for one event at a time, with the meaning that mvakit/expressions gives
// it. A line of four slashes starts a section and lists the names that it defines. A header gets
// the sections whose names it uses, so a section may use only those above it.

//// fail
[[noreturn]] inline void fail(const std::string& message) {
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
  throw std::invalid_argument("mvakit: " + message);
#else
  std::fprintf(stderr, "mvakit: %s\n", message.c_str());
  std::abort();
#endif
}

//// Item Value
#ifdef __SIZEOF_INT128__
__extension__ using Whole = __int128;
inline constexpr double whole_limit = 0x1p126;
#else
using Whole = std::int64_t;
inline constexpr double whole_limit = 0x1.fp62;
#endif

// Why an item is missing: a missing input, invalid arithmetic, or an index past the end of a list.
enum : unsigned char { no_input = 1, invalid = 2, past_end = 4 };

// One number, truth value or text.
struct Item {
  Whole whole = 0;  // the value if `exact`, and for text its hash
  double real = 0;
  unsigned char state = 0;
  bool exact = false;
  bool is_word = false;  // text that does not spell a number

  bool missing() const { return state || std::isnan(real); }
  bool passes() const { return !missing() && real != 0; }
  double or_nan() const { return state ? absent : real; }
  Item flagged(int flags) const {
    return {whole, real, static_cast<unsigned char>(state | flags), exact, is_word};
  }
};

inline Item real_item(double value) { return {0, value}; }
inline Item whole_item(Whole value) { return {value, static_cast<double>(value), 0, true}; }

// Text is compared by its 64-bit FNV-1a hash.
inline Item text_item(const std::string& text) {
  std::uint64_t hash = 0xCBF29CE484222325u;
  for (char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3u;
  char* end;
  const double spelled = std::strtod(text.c_str(), &end);
  const bool is_word = text.empty() || *end || std::isnan(spelled);
  return {static_cast<Whole>(hash), is_word ? 0 : spelled, 0, false, is_word};
}

// `true` and `false` written in an expression are numbers, except beside a list of booleans.
enum class Kind { number, boolean, written_boolean, text };

template <class T>
using ElementOf = std::decay_t<decltype(*std::begin(std::declval<const T&>()))>;
template <class T, class = void>
inline constexpr bool is_range = false;
template <class T>
inline constexpr bool is_range<T, std::void_t<ElementOf<T>>> = true;
template <class T>
inline constexpr bool is_text = std::is_convertible_v<const T&, std::string>;

// What a column or an expression holds in one event: one item, a list, or lists of lists.
struct Value {
  Kind kind = Kind::number;
  int depth = -1;                         // 0 for one item, 1 for a list, and -1 if it was not set
  bool padded = false;                    // whether it is a list that went through Alt$
  Item one;                               // the item, if it is not a list
  std::vector<Item> items;                // the items of all the lists, end to end
  std::vector<std::vector<Index>> inner;  // the lengths of the nested lists, outermost first

  Value() = default;
  Value(Kind of_kind, const Item& item) : kind(of_kind), depth(0), one(item) {}
  Value(Kind of_kind, std::vector<Item> list) : kind(of_kind), depth(1), items(std::move(list)) {}

  template <class T, std::enable_if_t<std::is_arithmetic_v<T> || is_text<T> || is_range<T>, int> = 0>
  Value(const T& given) : depth(0) {
    describe<T>();
    add<T>(given, 0);
  }

  // A list, from the array and the counter that a TTree fills.
  template <class T, class Count, std::enable_if_t<std::is_integral_v<Count>, int> = 0>
  Value(const T* first, Count length) : depth(1) {
    describe<T>();
    for (Count k = 0; k < length; ++k) add<T>(first[k], 1);
  }

  Index size() const { return depth == 0 ? 1 : depth == 1 ? items.size() : inner[0].size(); }
  Index n_items() const { return depth ? items.size() : 1; }
  const Item& at(Index k) const { return depth ? items[k] : one; }
  Item& at(Index k) { return depth ? items[k] : one; }
  void push(const Item& item) { depth ? items.push_back(item) : void(one = item); }

 private:
  template <class T>
  using Element = std::conditional_t<std::is_array_v<T>, std::remove_extent_t<T>, ElementOf<T>>;

  template <class T>
  void describe() {
    if constexpr (std::is_arithmetic_v<T> || is_text<T>) {
      kind = is_text<T> ? Kind::text : std::is_same_v<T, bool> ? Kind::boolean : Kind::number;
    } else {
      if (depth++) inner.emplace_back();
      describe<Element<T>>();
    }
  }

  template <class T>
  void add(const T& given, [[maybe_unused]] Index level) {
    if constexpr (std::is_arithmetic_v<T>) {
      const double real = static_cast<double>(given);
      const bool exact = std::is_integral_v<T> && std::fabs(real) < whole_limit;
      push(exact ? whole_item(static_cast<Whole>(given)) : real_item(real));
    } else if constexpr (is_text<T>) {
      const std::string text(given);
      push(text_item(text).flagged(text.empty() ? no_input : 0));
    } else {
      Index length = 0;
      for (const auto& element : given) add<Element<T>>(element, level + 1), ++length;
      if (level) inner[level - 1].push_back(length);
    }
  }
};

//// need_numbers
inline void need_numbers(const Value& value) {
  if (value.kind != Kind::text) return;
  for (Index k = 0; k < value.n_items(); ++k)
    if (value.at(k).is_word && !value.at(k).state) fail("a number is needed, but there is text");
}

//// common_shape
// Room for the result of an operation element by element. Lists are cut to the shortest.
inline Value common_shape(Kind kind, std::initializer_list<const Value*> values) {
  Value result(kind, Item{});
  bool differ = false;
  Index size = 0;
  for (const Value* value : values) {
    if (!value->depth) continue;
    if (!result.depth) result.depth = value->depth, result.inner = value->inner, size = value->items.size();
    if (value->depth != result.depth || value->inner != result.inner)
      fail("an expression combines nested lists of different shapes");
    differ |= value->items.size() != size;
    size = std::min(size, value->items.size());
    result.padded |= value->padded;
  }
  if (differ && result.padded) fail("Alt$ cannot lengthen a list");
  result.items.resize(size);
  return result;
}

//// each_item each
template <class Operation, class... Values>
Value each_item(Kind kind, Operation operation, const Values&... values) {
  if ((!values.depth && ...)) return Value(kind, operation(values.one...));
  Value result = common_shape(kind, {&values...});
  for (Index k = 0; k < result.items.size(); ++k) result.items[k] = operation(values.at(k)...);
  return result;
}

template <class Operation, class... Values>
Value each(Kind kind, Operation operation, const Values&... values) {
  (need_numbers(values), ...);
  return each_item(kind, operation, values...);
}

//// bitwise_kind
// Masks may also be combined with &, | and *.
inline Kind bitwise_kind(const Value& a, const Value& b) {
  const bool masks = a.kind == Kind::boolean && b.kind == Kind::boolean && (a.depth || b.depth);
  return masks ? Kind::boolean : Kind::number;
}

//// either_kind
// The kind of a result whose items come from `a` or from `b`.
inline Kind either_kind(const Value& a, const Value& b, bool beside_list = false) {
  const auto is_boolean = [&](Kind kind) {
    return kind == Kind::boolean ||
           (kind == Kind::written_boolean && (beside_list || a.depth || b.depth));
  };
  return is_boolean(a.kind) && is_boolean(b.kind) ? Kind::boolean : Kind::number;
}

//// calculated
// The result of floating-point arithmetic. It is invalid if it made a NaN or an infinity itself.
template <bool Guards, class... Items>
Item calculated(double result, const Items&... operands) {
  const Item item = real_item(result).flagged((operands.state | ...));
  if (Guards || std::isfinite(result) || (operands.missing() || ...)) return item;
  return item.flagged(std::isnan(result) || (std::isfinite(operands.real) && ...) ? invalid : 0);
}

//// state_of
// The state with NaN flagged, for results that cannot hold a NaN. ROOT compares NaN as a number.
template <bool Guards>
int state_of(const Item& a) {
  return a.state | (!Guards && std::isnan(a.real) ? no_input : 0);
}

//// whole_power
inline Whole whole_power(Whole base, Whole exponent) {
  Whole result = 1;
  while (exponent-- > 0) result *= base;
  return result;
}

//// smaller larger
inline double smaller(double a, double b) { return a < b || std::isnan(a) ? a : b; }
inline double larger(double a, double b) { return a > b || std::isnan(a) ? a : b; }

//// wrapped_phi
inline double wrapped_phi(double phi) {
  constexpr double pi = 3.141592653589793;
  if (-pi <= phi && phi < pi) return phi;
  const double rest = std::fmod(phi + pi, 2 * pi);
  return (rest < 0 ? rest + 2 * pi : rest) - pi;
}

//// truncated
inline Item truncated(const Item& a) {
  if (a.exact) return a;
  if (std::fabs(a.real) < 0x1p63) return whole_item(static_cast<std::int64_t>(a.real)).flagged(a.state);
  return whole_item(0).flagged(a.state | (std::isnan(a.real) ? no_input : a.state ? 0 : invalid));
}

//// on_bits
// The operators %, &, |, << and >>, which truncate their operands to integers.
template <char Symbol>
Item on_bits(const Item& left, const Item& right) {
  const Item a = truncated(left), b = truncated(right);
  const int state = a.state | b.state;
  if (Symbol == '&') return whole_item(a.whole & b.whole).flagged(state);
  if (Symbol == '|') return whole_item(a.whole | b.whole).flagged(state);
  if (Symbol == '%' ? b.whole == 0 : b.whole < 0 || b.whole > 63)
    return whole_item(0).flagged(state ? state : invalid);
  if (Symbol == '%') return whole_item(a.whole % b.whole).flagged(state);
  if (Symbol == '>') return whole_item(a.whole >> b.whole).flagged(state);
  const double shifted = std::ldexp(a.real, static_cast<int>(b.whole));
  if (!(std::fabs(shifted) < whole_limit)) return real_item(shifted).flagged(state);
  return whole_item(a.whole * (Whole{1} << b.whole)).flagged(state);
}

//// logic
// `a || b` or `a && b`. One side may be missing if the other decides the result.
// `Lasting` has the flags that stay even so.
template <bool Guards, int Lasting, bool IsOr>
Item logic(const Item& a, const Item& b) {
  const bool x = a.real != 0, y = b.real != 0;
  const int state_x = state_of<Guards>(a), state_y = state_of<Guards>(b), state = state_x | state_y;
  const bool decided = (x == IsOr && !state_x) || (y == IsOr && !state_y);
  return whole_item(IsOr ? x || y : x && y).flagged(decided ? state & Lasting : state);
}

//// choice
template <bool Guards, int Lasting>
Value choice(const Value& condition, const Value& a, const Value& b) {
  const bool text = a.kind == Kind::text && b.kind == Kind::text;
  need_numbers(condition);
  if (!text) need_numbers(a), need_numbers(b);
  const auto choose = [](const Item& test, const Item& x, const Item& y) {
    Item item = test.real != 0 ? x : y;
    if (const int state = state_of<Guards>(test)) item.state = static_cast<unsigned char>(state);
    return item.flagged((x.state | y.state) & Lasting);
  };
  return each_item(text ? Kind::text : either_kind(a, b, condition.depth), choose, condition, a, b);
}

//// equality
// `==` and `!=`. A comparison with "" asks whether the other side is missing.
enum class Against { value, written_text, blank };

template <bool Guards, bool Equal>
Value equality(const Value& a, const Value& b, Against against) {
  const bool text = a.kind == Kind::text && b.kind == Kind::text;
  if (!text && against != Against::value) fail("an expression compares numbers with text");
  if (!text) need_numbers(a), need_numbers(b);
  const auto compare = [&](const Item& x, const Item& y) {
    const int state = state_of<Guards>(x) | state_of<Guards>(y);
    if (against == Against::blank) return whole_item((state != 0) == Equal);
    const bool same = text || (x.exact && y.exact) ? x.whole == y.whole : x.real == y.real;
    return whole_item(same == Equal).flagged(state);
  };
  return each_item(Kind::boolean, compare, a, b);
}

//// alternative
template <bool Guards, bool MayPad>
Value alternative(const Value& a, const Value& b) {
  const auto choose = [](const Item& x, const Item& y) {
    return (Guards ? (x.state & (past_end | no_input)) != 0 : x.missing()) ? y : x;
  };
  Value result = each(either_kind(a, b), choose, a, b);
  result.padded = MayPad && result.depth;
  return result;
}

//// holds_index
inline bool holds_index(const Value& list, const Item& index) {
  return !index.state && index.whole >= 0 && index.whole < static_cast<Whole>(list.size());
}

//// element
// `list[index]`. A list of indices gives a list.
inline Value element(const Value& list, const Value& index) {
  if (!list.depth) fail("an expression takes an element of something that is not a list");
  need_numbers(index);
  Value result(list.kind, Item{});
  result.depth = index.depth + list.depth - 1;
  std::vector<std::vector<Index>> levels(list.inner.size());
  for (Index k = 0; k < index.n_items(); ++k) {
    const Item place = truncated(index.at(k));
    if (!holds_index(list, place)) {
      if (list.depth > 1) levels[0].push_back(0);
      else result.push(whole_item(0).flagged(place.state ? place.state : int{past_end}));
      continue;
    }
    Index first = static_cast<Index>(place.whole), count = 1;
    for (Index level = 0; level < levels.size(); ++level) {
      const Index* lengths = list.inner[level].data();
      levels[level].insert(levels[level].end(), lengths + first, lengths + first + count);
      count = std::accumulate(lengths + first, lengths + first + count, Index{0});
      first = std::accumulate(lengths, lengths + first, Index{0});
    }
    for (Index j = first; j < first + count; ++j) result.push(list.items[j]);
  }
  result.inner = index.inner;
  for (Index level = index.depth ? 0 : 1; level < levels.size(); ++level)
    result.inner.push_back(std::move(levels[level]));
  return result;
}

//// need_one_length
inline void need_one_length(const char* what, std::initializer_list<const Value*> values) {
  const Value* first = nullptr;
  for (const Value* value : values) {
    if (!value->depth) continue;
    if (!first) first = value;
    if (value->size() != first->size())
      fail(std::string(what) + " must have the same length, but have " +
           std::to_string(first->size()) + " and " + std::to_string(value->size()) + " elements");
  }
}

//// rules_out
// Whether a condition with this truth value makes what follows it needless in this event.
inline bool rules_out(const Value& condition, bool truth) {
  return !condition.depth && !condition.one.missing() && (condition.one.real != 0) == truth;
}

//// is_mask element_or_mask
inline bool is_mask(const Value& index, bool is_bit_test) {
  return index.depth && (index.kind == Kind::boolean || is_bit_test);
}

inline Value element_or_mask(const Value& list, const Value& index, bool is_bit_test) {
  if (!is_mask(index, is_bit_test) || !list.depth) return element(list, index);
  if (index.depth > 1) fail("a mask cannot be a nested list");
  const Index size = list.depth == 1 ? std::min(list.size(), index.size()) : index.size();
  std::vector<Item> kept;
  kept.reserve(size);
  for (Index k = 0; k < size; ++k)
    if (index.items[k].passes()) kept.push_back(list.depth == 1 ? list.items[k] : whole_item(k));
  if (list.depth == 1) return Value(list.kind, std::move(kept));
  return element(list, Value(Kind::number, std::move(kept)));
}

//// sliced
// `list[start:stop:step]`. A missing bound gives a list of one missing element.
inline Value sliced(const Value& list, const Value& start, bool start_from_end, const Value& stop,
                    bool stop_from_end, Whole step) {
  if (!list.depth || start.depth || stop.depth) fail("a slice needs a list, and one number for each end");
  need_numbers(start), need_numbers(stop);
  const Item first = truncated(start.one), last = truncated(stop.one);
  const Whole size = static_cast<Whole>(list.size());
  std::vector<Item> places;
  if (first.state || last.state) {
    places.push_back(whole_item(0).flagged(no_input));
  } else {
    const Whole end = std::min(last.whole + size * stop_from_end, size);
    for (Whole k = std::max<Whole>(first.whole + size * start_from_end, 0); k < end; k += step)
      places.push_back(whole_item(k));
  }
  return element(list, Value(Kind::number, std::move(places)));
}

//// is_below
inline bool is_below(const Item& a, const Item& b) {
  return a.exact && b.exact ? a.whole < b.whole : a.real < b.real;
}

//// reduced
// Sum$, Min$ and Max$. They skip what is past the end of a list, and give 0 for nothing.
enum class Reduction { sum, min, max };

inline Value reduced(Reduction how, const Value& value) {
  need_numbers(value);
  Item total = whole_item(0);
  bool first = true;
  int state = 0;
  for (Index k = 0; k < value.n_items(); ++k) {
    const Item& next = value.at(k);
    if (next.state & past_end) continue;
    state |= next.state;
    if (std::exchange(first, false) || std::isnan(next.real)) {
      total = next;
    } else if (how == Reduction::sum) {
      const double sum = total.real + next.real;
      const bool exact = total.exact && next.exact && std::fabs(sum) < whole_limit;
      total = exact ? whole_item(total.whole + next.whole) : real_item(sum);
    } else if (how == Reduction::min ? is_below(next, total) : is_below(total, next)) {
      total = next;
    }
  }
  return Value(Kind::number, total.flagged(state));
}

//// passing
// The items for MinIf$ and MaxIf$: those that fail the condition are to be skipped.
inline Value passing(const Value& value, const Value& condition) {
  const auto skip = [](const Item& x, const Item& test) { return x.flagged(test.passes() ? 0 : past_end); };
  return each(Kind::number, skip, value, condition);
}

//// length_of
inline Value length_of(const Value& value) {
  Index count = 0;
  for (Index k = 0; k < value.n_items(); ++k) count += !(value.at(k).state & past_end);
  return count;
}

//// iteration_over
inline Value iteration_over(Value value) {
  for (Index k = 0; k < value.n_items(); ++k) value.at(k) = whole_item(k);
  value.kind = Kind::number;
  value.padded = false;
  return value;
}

//// rvec_operand
// An operand of one of RVec's functions. These take no nested lists.
inline const Value& rvec_operand(const Value& value, bool needs_list, const char* function) {
  if (value.depth > 1) fail(std::string(function) + " does not take nested lists");
  if (needs_list && !value.depth) fail(std::string(function) + " needs a list, but is given one value");
  need_numbers(value);
  return value;
}

//// reduced_whole
// In RVec's functions no element is skipped: a missing one makes the result missing.
inline Value reduced_whole(Reduction how, const Value& list) {
  Value result = reduced(how, list);
  for (const Item& item : list.items)
    if (item.missing()) result.one = result.one.flagged(no_input | (item.state & invalid));
  return result;
}

//// count_passing
inline Index count_passing(const Value& list) {
  Index count = 0;
  for (const Item& item : list.items) count += item.passes();
  return count;
}

//// rvec_Sum
inline Value rvec_Sum(const Value& list) {
  return list.kind == Kind::boolean ? Value(count_passing(list)) : reduced_whole(Reduction::sum, list);
}

//// rvec_Mean
inline Value rvec_Mean(const Value& list) {
  const Item sum = rvec_Sum(list).one;
  const double count = static_cast<double>(std::max<Index>(list.size(), 1));
  return Value(Kind::number, calculated<false>(sum.real / count, sum));
}

//// rvec_Min rvec_Max
inline Value extreme(Reduction how, const Value& list) {
  return Value(Kind::number, reduced_whole(how, list).one.flagged(list.size() ? 0 : no_input));
}
inline Value rvec_Min(const Value& list) { return extreme(Reduction::min, list); }
inline Value rvec_Max(const Value& list) { return extreme(Reduction::max, list); }

//// rvec_ArgMin rvec_ArgMax
inline Value place_of_extreme(Reduction how, const Value& list) {
  const Item best = reduced_whole(how, list).one;
  Index k = 0;
  while (k + 1 < list.size() && (is_below(list.items[k], best) || is_below(best, list.items[k]))) ++k;
  return Value(Kind::number, whole_item(k).flagged(best.state));
}
inline Value rvec_ArgMin(const Value& list) { return place_of_extreme(Reduction::min, list); }
inline Value rvec_ArgMax(const Value& list) { return place_of_extreme(Reduction::max, list); }

//// rvec_Any rvec_All
inline Value rvec_Any(const Value& list) { return count_passing(list) > 0; }
inline Value rvec_All(const Value& list) { return count_passing(list) == list.size(); }

//// rising_order
// Ties keep their order, and missing items come last.
inline std::vector<Index> rising_order(const std::vector<Item>& items) {
  std::vector<Index> order(items.size());
  std::iota(order.begin(), order.end(), Index{0});
  std::sort(order.begin(), order.end(), [&](Index j, Index k) {
    const Item &a = items[j], &b = items[k];
    if (a.missing() || b.missing()) return a.missing() == b.missing() ? j < k : b.missing();
    return is_below(a, b) || (!is_below(b, a) && j < k);
  });
  return order;
}

//// rvec_Argsort
inline Value rvec_Argsort(const Value& list) { return rising_order(list.items); }

//// rvec_Sort
inline Value rvec_Sort(const Value& list) {
  Value result = list;
  Index k = 0;
  for (Index from : rising_order(list.items)) result.items[k++] = list.items[from];
  return result;
}

//// rvec_Reverse
inline Value rvec_Reverse(Value list) {
  std::reverse(list.items.begin(), list.items.end());
  return list;
}

//// rvec_Take
inline Value taken(Kind kind, const Value& list, const Value& which, const Item& otherwise) {
  std::vector<Item> items;
  const auto take = [&](const Item& index) {
    items.push_back(holds_index(list, index) ? list.items[static_cast<Index>(index.whole)] : otherwise);
  };
  for (const Item& index : which.items) take(truncated(index));
  if (const Item n = truncated(which.one); !which.depth && !n.state) {
    const Whole size = static_cast<Whole>(list.size()), count = n.whole < 0 ? -n.whole : n.whole;
    if (count > size + 1000) fail("Take can lengthen a list by at most 1,000 elements");
    for (Whole k = 0; k < count; ++k) take(whole_item(n.whole < 0 ? size - count + k : k));
  }
  return Value(kind, std::move(items));
}
inline Value rvec_Take(const Value& list, const Value& which) {
  return taken(either_kind(list, list), list, which, whole_item(0).flagged(no_input));
}
inline Value rvec_Take(const Value& list, const Value& which, const Value& otherwise) {
  if (otherwise.depth) fail("the third argument of Take must be one value, not a list");
  return taken(either_kind(list, otherwise), list, which, otherwise.one);
}

//// rvec_Where
inline Value rvec_Where(const Value& condition, const Value& a, const Value& b) {
  const auto choose = [](const Item& test, const Item& x, const Item& y) { return test.passes() ? x : y; };
  Value result = each(either_kind(a, b, condition.depth), choose, condition, a, b);
  result.padded = false;
  return result;
}

//// rvec_Concatenate
inline Value rvec_Concatenate(const Value& a, const Value& b) {
  Value result(either_kind(a, b), a.items);
  result.items.insert(result.items.end(), b.items.begin(), b.items.end());
  return result;
}

//// kinematic
template <class Function, class... Values>
Value kinematic(Function function, const Values&... values) {
  const auto apply = [&](const auto&... x) { return calculated<false>(function(x.real...), x...); };
  Value result = each(Kind::number, apply, values...);
  result.padded = false;
  return result;
}

//// delta_phi
inline double delta_phi(double phi1, double phi2, double half_turn) {
  const double turn = 2 * half_turn, angle = std::fmod(phi2 - phi1, turn);
  return angle < -half_turn ? angle + turn : angle - turn * (angle > half_turn);
}

//// rvec_DeltaPhi
inline Value rvec_DeltaPhi(const Value& phi1, const Value& phi2, const Value& half_turn = 3.141592653589793) {
  return kinematic(delta_phi, phi1, phi2, half_turn);
}

//// rvec_DeltaR
inline double delta_r(double eta1, double eta2, double phi1, double phi2, double half_turn) {
  const double eta = eta1 - eta2, phi = delta_phi(phi1, phi2, half_turn);
  return std::sqrt(eta * eta + phi * phi);
}
inline Value rvec_DeltaR(const Value& eta1, const Value& eta2, const Value& phi1, const Value& phi2,
                         const Value& half_turn = 3.141592653589793) {
  return kinematic(delta_r, eta1, eta2, phi1, phi2, half_turn);
}

//// FourMomentum
struct FourMomentum {
  double energy = 0, px = 0, py = 0, pz = 0;

  FourMomentum& add(double pt, double eta, double phi, double m) {
    const double x = pt * std::cos(phi), y = pt * std::sin(phi), z = pt * std::sinh(eta);
    energy += std::sqrt(x * x + y * y + z * z + m * m), px += x, py += y, pz += z;
    return *this;
  }
  double mass() const { return std::sqrt(larger(energy * energy - px * px - py * py - pz * pz, 0)); }
};

//// rvec_InvariantMass
inline Value rvec_InvariantMass(const Value& pt, const Value& eta, const Value& phi, const Value& m) {
  FourMomentum sum;
  for (Index k = 0; k < std::min({pt.size(), eta.size(), phi.size(), m.size()}); ++k)
    sum.add(pt.at(k).or_nan(), eta.at(k).or_nan(), phi.at(k).or_nan(), m.at(k).or_nan());
  const Item energy = real_item(sum.energy).flagged(std::isnan(sum.energy) ? no_input : 0);
  return Value(Kind::number, calculated<false>(sum.mass(), energy));
}

//// rvec_InvariantMasses
inline double pair_mass(double pt1, double eta1, double phi1, double m1, double pt2, double eta2,
                        double phi2, double m2) {
  return FourMomentum().add(pt1, eta1, phi1, m1).add(pt2, eta2, phi2, m2).mass();
}
template <class... Values>
Value rvec_InvariantMasses(const Values&... values) {
  return kinematic(pair_mass, values...);
}

//// samples_of list_of
inline std::vector<double> samples_of(const Value& list) {
  std::vector<double> x;
  x.reserve(list.size());
  for (const Item& item : list.items) x.push_back(item.or_nan());
  return x;
}

inline Value list_of(const std::vector<double>& x) { return Value(x.data(), x.size()); }

//// rvec_Median
inline Value rvec_Median(const Value& list) {
  std::vector<double> x = samples_of(list);
  if (x.empty() || std::any_of(x.begin(), x.end(), [](double a) { return std::isnan(a); })) return absent;
  std::sort(x.begin(), x.end());
  return (x[(x.size() - 1) / 2] + x[x.size() / 2]) / 2;
}

//// rvec_StdDev
inline Value rvec_StdDev(const Value& list) {
  const std::vector<double> x = samples_of(list);
  const double n = static_cast<double>(x.size()), mean = std::accumulate(x.begin(), x.end(), 0.0) / n;
  double squares = 0;
  for (double a : x) squares += (a - mean) * (a - mean);
  return std::sqrt(squares / std::max(n - 1, 1.0));
}

//// rvec_CumSum
inline Value rvec_CumSum(const Value& list) {
  std::vector<double> x = samples_of(list);
  std::partial_sum(x.begin(), x.end(), x.begin());
  return list_of(x);
}

//// rvec_Diff
inline Value rvec_Diff(const Value& list) {
  std::vector<Item> steps;
  for (Index k = 1; k < list.size(); ++k) {
    const Item &a = list.items[k], &b = list.items[k - 1];
    const bool exact = a.exact && b.exact && std::fabs(a.real - b.real) < whole_limit;
    steps.push_back(exact ? whole_item(a.whole - b.whole).flagged(a.state | b.state)
                          : calculated<false>(a.real - b.real, a, b));
  }
  return Value(Kind::number, std::move(steps));
}

//// rvec_Smooth
inline Value rvec_Smooth(const Value& list, const Value& written_width = 3) {
  std::vector<double> x = samples_of(list), sums(x.size() + 1);
  std::vector<Index> gaps(x.size() + 1);
  for (Index k = 0; k < x.size(); ++k) {
    sums[k + 1] = sums[k] + (std::isfinite(x[k]) ? x[k] : 0);
    gaps[k + 1] = gaps[k] + !std::isfinite(x[k]);
  }
  const Index width = static_cast<Index>(written_width.one.whole);
  for (Index k = 0; k < x.size(); ++k) {
    const Index first = k - std::min(k, width / 2), end = std::min(k + (width + 1) / 2, x.size());
    x[k] = gaps[end] == gaps[first] ? (sums[end] - sums[first]) / static_cast<double>(end - first) : absent;
  }
  return list_of(x);
}

//// rvec_Spectrum
using Complex = std::array<double, 2>;

// Cooley and Tukey's transform of the n values x[0], x[stride], ..., split by n's smallest factor.
// `roots` has exp(-2 pi i k / N) for the whole series of N = n * stride values.
inline void fourier(const double* x, Index n, Index stride, const Complex* roots, Complex* y, Complex* spare) {
  if (n == 1) return void(*y = {*x, 0});
  Index factor = 2;
  while (n % factor) ++factor;
  const Index m = n / factor;
  for (Index j = 0; j < factor; ++j) fourier(x + j * stride, m, stride * factor, roots, spare + j * m, y);
  for (Index k = 0; k < n; ++k) {
    y[k] = {0, 0};
    for (Index j = 0; j < factor; ++j) {
      const Complex &a = spare[j * m + k % m], &w = roots[j * k % n * stride];
      y[k][0] += a[0] * w[0] - a[1] * w[1], y[k][1] += a[0] * w[1] + a[1] * w[0];
    }
  }
}

inline Value rvec_Spectrum(const Value& list) {
  std::vector<double> x = samples_of(list);
  const Index n = x.size();
  if (!n) return list_of(x);
  static thread_local std::vector<Complex> roots;
  if (roots.size() != n) {
    roots.resize(n);
    for (Index k = 0; k < n; ++k) {
      const double angle = -6.283185307179586 * static_cast<double>(k) / static_cast<double>(n);
      roots[k] = {std::cos(angle), std::sin(angle)};
    }
  }
  std::vector<Complex> y(n), spare(n);
  fourier(x.data(), n, 1, roots.data(), y.data(), spare.data());
  x.resize(n / 2 + 1);
  for (Index k = 0; k < x.size(); ++k) x[k] = std::isfinite(y[0][0]) ? std::hypot(y[k][0], y[k][1]) : absent;
  return list_of(x);
}

//// without_marks
// A column in which the numbers that stand for a missing value are missing.
inline Value without_marks(Value column, std::initializer_list<double> marks) {
  for (Index k = 0; k < column.n_items() && column.kind != Kind::boolean; ++k) {
    Item& item = column.at(k);
    if (!item.is_word && std::find(marks.begin(), marks.end(), item.real) != marks.end()) item.state |= no_input;
  }
  return column;
}

//// as_column
// A named column keeps which items are missing, but not why.
inline Value as_column(Value value) {
  const bool text = value.kind == Kind::text;
  for (Index k = 0; k < value.n_items(); ++k) {
    Item& item = value.at(k);
    if (item.state || (text && item.whole == text_item("").whole)) item.state = no_input;
  }
  if (value.kind == Kind::written_boolean) value.kind = Kind::number;
  value.padded = false;
  return value;
}

//// given_column
inline const Value& given_column(const Value& column, const char* name) {
  if (column.depth < 0) fail(std::string("the column ") + name + " was not set");
  return column;
}

//// category_of
// The number of each item's category. `fractions` has the value of those that are spelled as one.
// A column of the file may be of floats, which are spelled with the digits of single precision.
template <Index N>
Value category_of(const Value& value, const std::array<const char*, N>& names, const double* fractions,
                  bool is_column) {
  static_assert(N > 0);
  const auto find = [&](const Item& item) {
    if (item.missing()) return real_item(absent);
    const bool is_whole = std::fabs(item.real) < 0x1p63 && item.real == std::trunc(item.real);
    if (value.kind != Kind::text && !is_whole) {
      for (Index k = 0; k < N; ++k)
        if (item.real == fractions[k] || (is_column && item.real == single(fractions[k]))) return whole_item(k);
      return real_item(absent);
    }
    const std::string digits = std::to_string(static_cast<long long>(truncated(item).whole));
    const char* label = value.kind != Kind::boolean ? digits.c_str() : item.real != 0 ? "true" : "false";
    for (Index k = 0; k < N; ++k) {
      if (value.kind == Kind::text ? item.whole == text_item(names[k]).whole : !std::strcmp(label, names[k]))
        return whole_item(k);
    }
    return real_item(absent);
  };
  return each_item(Kind::number, find, value);
}

//// put_one
inline void put_one(const Value& value, const char* name, float* to) {
  if (value.depth) fail(std::string(name) + " is a list, but one value is needed");
  need_numbers(value);
  *to = static_cast<float>(value.one.or_nan());
}

//// put_array
inline void put_array(const Value& value, Index size, const char* name, float* to) {
  if (value.n_items() != size)
    fail(std::string(name) + " has " + std::to_string(value.n_items()) + " values, but " +
         std::to_string(size) + " are needed");
  need_numbers(value);
  for (Index k = 0; k < size; ++k) to[k] = static_cast<float>(value.at(k).or_nan());
}

//// count_objects
// The length that all the lists of one collection share.
inline Index count_objects(const char* name, std::initializer_list<const Value*> values) {
  need_one_length(name, values);
  const Value* list = nullptr;
  for (const Value* value : values) {
    need_numbers(*value);
    if (value->depth > 1) fail(std::string(name) + " cannot be nested");
    if (value->depth) list = value;
  }
  if (!list) fail(std::string(name) + " are needed, but each column has one value");
  return list->size();
}

//// within_slots
inline Index within_slots(const char* name, Index n_objects, Index n_slots) {
  if (n_objects > n_slots)
    fail(std::string(name) + " have " + std::to_string(n_objects) + " elements, but this header has room for " +
         std::to_string(n_slots) + ". Train with a larger `max`, which sets the room");
  return n_objects;
}

//// put_collection
// Fills the slots with the objects in falling order of `key`, and the rest with NaN. Equal keys go by
// the objects' rising values, and whatever is missing comes last.
inline void put_collection(std::initializer_list<const Value*> values, const Value* key,
                           Index n_objects, Index n_slots, float* to) {
  const auto is_before = [&](Index j, Index k) {
    Item a = real_item(-key->at(j).or_nan()), b = real_item(-key->at(k).or_nan());
    for (auto value = values.begin();; ++value) {
      if (a.missing() != b.missing()) return b.missing();
      if (!a.missing() && a.real != b.real) return a.real < b.real;
      if (value == values.end()) return j < k;
      a = real_item(static_cast<float>((*value)->at(j).or_nan()));
      b = real_item(static_cast<float>((*value)->at(k).or_nan()));
    }
  };
  std::vector<Index> order(n_objects);
  std::iota(order.begin(), order.end(), Index{0});
  if (key) std::sort(order.begin(), order.end(), is_before);
  for (Index slot = 0; slot < n_slots; ++slot)
    for (const Value* value : values)
      *to++ = slot < n_objects ? static_cast<float>(value->at(order[slot]).or_nan()) : absent;
}

//// as_rows
template <class Row>
std::vector<Row> as_rows(const char* name, std::initializer_list<const Value*> values) {
  std::vector<Row> rows(count_objects(name, values));
  for (Index k = 0; k < rows.size(); ++k) {
    float* to = rows[k].data();
    for (const Value* value : values) *to++ = static_cast<float>(value->at(k).or_nan());
  }
  return rows;
}

//// exact_id
inline Whole exact_id(const Value& value) {
  need_numbers(value);
  const Item& id = value.one;
  const bool is_whole = id.exact || (id.real == std::trunc(id.real) && std::fabs(id.real) <= 0x1p53);
  if (value.depth || id.missing() || !is_whole) fail("the event id must be one exact integer");
  return truncated(id).whole;
}

//// as_nested
// RDataFrame gives a fixed array of arrays (`grid[2][3]`) as one list. `inner` is its shape after
// the first axis.
inline void as_nested(Value& column, const char* name, const std::vector<Index>& inner) {
  if (column.depth != 1) return;
  Index count = column.items.size();
  const Index row = std::accumulate(inner.begin(), inner.end(), Index{1}, [](Index a, Index b) { return a * b; });
  if (!row || count % row) fail(std::string(name) + " has another shape than in training");
  count /= row;
  for (Index length : inner) {
    column.inner.emplace_back(count, length);
    count *= length;
    ++column.depth;
  }
}

//// unpack
// RDataFrame knows the types of its columns only at run time. So a few lines that it compiles then,
// and that need nothing from this header, pack an event into numbers. A column is a tag followed by:
//   0: a real number        1 and 2: the upper and lower 32 bits of an integer or a boolean
//   3: letters up to a -1   4: an element that only shows the type, and the elements up to a -1
//   5: the lengths for `as_nested` up to a -1, and then the column
inline constexpr const char* packing_code =
    "std::vector<double> mvakit_all; mvakit_all.reserve(256);"
    "auto mvakit_put = [&](double mvakit_x) { mvakit_all.push_back(mvakit_x); };"
    "auto mvakit_pack = [&](auto& mvakit_self, const auto& mvakit_x) -> void {"
    "  using mvakit_t = std::decay_t<decltype(mvakit_x)>;"
    "  if constexpr (std::is_floating_point_v<mvakit_t>) {"
    "    mvakit_put(0); mvakit_put(mvakit_x);"
    "  } else if constexpr (std::is_integral_v<mvakit_t>) {"
    "    mvakit_put(1 + std::is_same_v<mvakit_t, bool>);"
    "    mvakit_put((mvakit_x + 0ll) >> 32); mvakit_put((mvakit_x + 0ll) & 4294967295);"
    "  } else if constexpr (std::is_same_v<mvakit_t, std::string>) {"
    "    mvakit_put(3); for (int mvakit_c : mvakit_x) mvakit_put(mvakit_c & 255); mvakit_put(-1);"
    "  } else {"
    "    using mvakit_e = typename mvakit_t::value_type;"
    "    mvakit_put(4); mvakit_self(mvakit_self, mvakit_e{});"
    "    for (const mvakit_e& mvakit_y : mvakit_x) mvakit_self(mvakit_self, mvakit_y);"
    "    mvakit_put(-1);"
    "  }"
    "};";

inline Item unpack_item(const double*& at, Kind& kind) {
  const double tag = *at++;
  kind = tag == 3 ? Kind::text : tag == 2 ? Kind::boolean : Kind::number;
  if (tag == 0) return real_item(*at++);
  if (tag == 3) {
    std::string text;
    while (*at++ >= 0) text += static_cast<char>(static_cast<unsigned char>(at[-1]));
    return Value(text).one;
  }
  const double upper = *at++, lower = *at++;
  if (!(std::fabs(upper * 0x1p32) < whole_limit)) return real_item(upper * 0x1p32 + lower);
  return whole_item(Whole{static_cast<std::int64_t>(upper)} * 4294967296 + static_cast<std::int64_t>(lower));
}

inline void unpack_into(Value& column, const double*& at, Index level, bool keep) {
  if (*at != 4) {
    const Item item = unpack_item(at, column.kind);
    if (keep) column.push(item);
    return;
  }
  column.depth = std::max(column.depth, static_cast<int>(level) + 1);
  if (column.inner.size() < level) column.inner.resize(level);
  unpack_into(column, ++at, level + 1, false);
  Index length = 0;
  for (; *at >= 0; ++length) unpack_into(column, at, level + 1, keep);
  ++at;
  if (keep && level) column.inner[level - 1].push_back(length);
}

inline Value unpack(const double*& at) {
  std::vector<Index> inner;
  if (*at == 5) {
    while (*++at >= 0) inner.push_back(static_cast<Index>(*at));
    ++at;
  }
  Value column(Kind::number, Item{});
  unpack_into(column, at, 0, true);
  as_nested(column, "an array", inner);
  return column;
}

//// as_text
// RDataFrame gives a TTree's string (`kind/C`) as a list of characters.
inline void as_text(Value& column) {
  if (column.depth != 1 || column.kind != Kind::number) return;
  std::string text;
  for (const Item& letter : column.items) text += static_cast<char>(letter.whole);
  column = Value(text.c_str());
}

//// shape_lookup
// Code for DefinePerSample, which gives the lengths after the first in a leaf's title, such as
// `grid[2][3]`. RDataFrame does not tell them, so it opens the file that is being read.
inline std::string shape_lookup(const std::string& column) {
  std::string code = "const std::string name{";
  for (char letter : column) code += "char(" + std::to_string(letter) + "),";
  return code + R"code(};
    const std::string id = rdfsampleinfo_.AsString();
    std::size_t end = id.rfind('/');
    while (end && end != id.npos && gSystem->AccessPathName(id.substr(0, end).c_str())) end = id.rfind('/', end - 1);
    TDirectory::TContext directory;
    std::unique_ptr<TFile> file(end && end != id.npos ? TFile::Open(id.substr(0, end).c_str()) : nullptr);
    TTree* tree = file ? file->Get<TTree>(id.substr(end + 1).c_str()) : nullptr;
    TLeaf* leaf = tree ? tree->FindLeaf(name.c_str()) : nullptr;
    TBranch* branch = tree ? tree->FindBranch(name.c_str()) : nullptr;
    if (!leaf && branch) leaf = static_cast<TLeaf*>(branch->GetListOfLeaves()->First());
    if (!file || (tree && !leaf))
      throw std::invalid_argument("mvakit: " + name + " is not in the tree's own file, so it may be an array of arrays "
        "that RDataFrame has flattened. Redefine it as a list of lists or, if it is a plain list, as itself");
    std::vector<double> inner;
    const std::string title = leaf ? leaf->GetTitle() : "";
    for (std::size_t at = title.find("]["); at != title.npos; at = title.find("][", at + 1))
      inner.push_back(std::atoi(title.c_str() + at + 2));
    return inner;)code";
}

//// is_plain_name
// Whether a column's name can stand in a string that RDataFrame compiles.
inline bool is_plain_name(const std::string& name) {
  const char* allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
  return name.find_first_not_of(allowed) == name.npos && name[0] > '9';
}

//// entry_column
template <class Frame>
std::string entry_column(Frame& frame, const std::string& given) {
  if (given.empty() && (frame.GetNSlots() > 1 || frame.GetNFiles() > 1))
    fail("the model needs each event's entry number within its file, which rdfentry_ is only for "
         "one file on one thread. Name a column that holds it, as the third argument of define");
  return given.empty() ? "rdfentry_" : given;
}
