#ifndef FUSEGRAPH_IO_SAVED_CODEC_H_
#define FUSEGRAPH_IO_SAVED_CODEC_H_

// Between C++ values and CBOR's data model. A struct is an array of its fields, an optional is null
// or its value, a variant is its alternative's number and value, and any container is an array.

#include <concepts>
#include <cstddef>
#include <map>
#include <optional>
#include <ranges>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "nlohmann/json.hpp"

namespace fusegraph::saved {

using Json = nlohmann::json;

// Specialised for each type that is stored. `Decode` throws if it meets anything else.
template <typename T>
struct Codec;

template <typename T>
Json Encode(const T& value) {
  return Codec<T>::Encode(value);
}

template <typename T>
T Decode(const Json& json) {
  return Codec<T>::Decode(json);
}

inline void Expect(bool is_right, const char* what) {
  if (!is_right) throw std::invalid_argument(what);
}

inline const Json::array_t& ItemsOf(const Json& json, std::optional<size_t> count = std::nullopt) {
  Expect(json.is_array() && count.value_or(json.size()) == json.size(),
         "an array has another form");
  return json.get_ref<const Json::array_t&>();
}

template <typename T>
  requires std::is_arithmetic_v<T> || std::same_as<T, std::string>
struct Codec<T> {
  static Json Encode(const T& value) { return value; }
  static T Decode(const Json& json) {
    Expect(json.is_number_float() == std::is_floating_point_v<T>, "a number has another type");
    return json.get<T>();
  }
};

// An enum by its number, up to `kLast`.
template <auto kLast>
struct EnumCodec {
  using Enum = decltype(kLast);
  static Json Encode(Enum value) { return static_cast<int>(value); }
  static Enum Decode(const Json& json) {
    const auto number = saved::Decode<uint64_t>(json);
    Expect(number <= static_cast<uint64_t>(kLast), "an enum is out of range");
    return static_cast<Enum>(number);
  }
};

template <typename T>
struct Codec<std::optional<T>> {
  static Json Encode(const std::optional<T>& value) {
    return value ? saved::Encode(*value) : Json();
  }
  static std::optional<T> Decode(const Json& json) {
    return json.is_null() ? std::nullopt : std::optional(saved::Decode<T>(json));
  }
};

template <typename A, typename B>
struct Codec<std::pair<A, B>> {
  static Json Encode(const std::pair<A, B>& pair) {
    return Json::array(
        {saved::Encode<std::remove_const_t<A>>(pair.first), saved::Encode(pair.second)});
  }
  static std::pair<A, B> Decode(const Json& json) {
    const Json::array_t& items = ItemsOf(json, 2);
    return {saved::Decode<std::remove_const_t<A>>(items[0]), saved::Decode<B>(items[1])};
  }
};

template <std::ranges::range Container>
  requires(!std::same_as<Container, std::string>)
struct Codec<Container> {
  static Json Encode(const Container& container) {
    Json::array_t items;
    items.reserve(std::size(container));
    for (const auto& item : container) items.push_back(saved::Encode(item));
    return items;
  }
  static Container Decode(const Json& json) {
    Container container;
    for (const Json& item : ItemsOf(json)) {
      container.insert(container.end(), saved::Decode<typename Container::value_type>(item));
    }
    return container;
  }
};

template <typename... Kinds>
Json EncodeAlternative(const std::variant<Kinds...>& variant) {
  return std::visit([](const auto& kind) { return Encode(kind); }, variant);
}

template <typename... Kinds>
std::variant<Kinds...> DecodeAlternative(std::type_identity<std::variant<Kinds...>>, size_t index,
                                         const Json& json) {
  using Variant = std::variant<Kinds...>;
  using Decoder = Variant (*)(const Json&);
  static constexpr Decoder kDecoders[] = {
      [](const Json& kind) { return Variant(Decode<Kinds>(kind)); }...};
  Expect(index < sizeof...(Kinds), "a kind is unknown");
  return kDecoders[index](json);
}

template <typename... Kinds>
struct Codec<std::variant<Kinds...>> {
  using Variant = std::variant<Kinds...>;
  static Json Encode(const Variant& variant) {
    return Json::array({variant.index(), EncodeAlternative(variant)});
  }
  static Variant Decode(const Json& json) {
    const Json::array_t& items = ItemsOf(json, 2);
    return DecodeAlternative(std::type_identity<Variant>(), saved::Decode<size_t>(items[0]),
                             items[1]);
  }
};

template <typename T>
  requires std::is_empty_v<T>
struct Codec<T> {
  static Json Encode(const T&) { return Json::array(); }
  static T Decode(const Json&) { return {}; }
};

template <typename... Fields>
Json EncodeFields(const Fields&... fields) {
  Json::array_t items;
  items.reserve(sizeof...(fields));
  (items.push_back(Encode(fields)), ...);
  return items;
}

template <typename... Fields>
void DecodeFields(const Json& json, Fields&... fields) {
  auto item = ItemsOf(json, sizeof...(fields)).begin();
  ((fields = Decode<Fields>(*item++)), ...);
}

// The bindings must name every field, so a struct cannot gain one that files silently lack.
#define FUSEGRAPH_RECORD(Type, ...)         \
  template <>                               \
  struct Codec<Type> {                      \
    static Json Encode(const Type& whole) { \
      const auto& [__VA_ARGS__] = whole;    \
      return EncodeFields(__VA_ARGS__);     \
    }                                       \
    static Type Decode(const Json& json) {  \
      Type whole{};                         \
      auto& [__VA_ARGS__] = whole;          \
      DecodeFields(json, __VA_ARGS__);      \
      return whole;                         \
    }                                       \
  }

#define FUSEGRAPH_ENUM(last) \
  template <>                \
  struct Codec<decltype(last)> : EnumCodec<last> {}

}  // namespace fusegraph::saved

#endif  // FUSEGRAPH_IO_SAVED_CODEC_H_
