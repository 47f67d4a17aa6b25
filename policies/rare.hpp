#pragma once

#include <memory>

namespace retry_proxy {

// A value that few of its owners ever change. Until edit() it reads as T{}, and takes only a pointer's room.
template <class T>
class Rare {
 public:
  Rare() = default;
  Rare(const Rare& other) : value_(other.value_ ? std::make_unique<T>(*other.value_) : nullptr) {}
  Rare(Rare&&) noexcept = default;
  Rare& operator=(Rare other) noexcept {
    value_.swap(other.value_);
    return *this;
  }

  const T& operator*() const { return value_ ? *value_ : untouched; }
  const T* operator->() const { return &**this; }
  T& edit() {
    if (!value_) value_ = std::make_unique<T>();
    return *value_;
  }

 private:
  static inline const T untouched{};

  std::unique_ptr<T> value_;
};

}  // namespace retry_proxy
