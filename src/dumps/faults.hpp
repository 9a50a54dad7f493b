// Readers throw only the cause of a fault. The file's name is added once, by `naming_file`.
#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>
#include <string_view>
#include <system_error>

namespace repro::dumps {

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The file is of no kind that a reader knows, so its bytes are all there is to compare.
struct NotUnderstood : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The file breaks the rules of its format.
template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Damage(fmt::format(format, std::forward<Arguments>(arguments)...));
}

// Any other fault: a sound file holds what we do not read, or passes a limit, or a request cannot be met.
template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

// `format` has its article: "an npy".
template <class Body>
auto naming_file(const std::filesystem::path& path, std::string_view format, const Body& body) {
  try {
    return body();
  } catch (const Damage& error) {
    refuse("{} is not {} file, or is damaged: {}", path.string(), format, error.what());
  } catch (const NotUnderstood& error) {
    throw NotUnderstood(fmt::format("cannot read {}: {}", path.string(), error.what()));
  } catch (const std::runtime_error& error) {
    refuse("cannot read {}: {}", path.string(), error.what());
  }
}

}  // namespace repro::dumps
