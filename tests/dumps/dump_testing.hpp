// Shared by the readers' tests and their fuzzer.
#pragma once

#include <zlib.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "src/dumps/dump.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::tests {

inline std::string little_endian(std::uint64_t value, std::size_t bytes) {
  return {reinterpret_cast<const char*>(&value), bytes};
}

// The optional fields are lies to tell.
struct Member {
  std::string name, bytes;
  bool deflate = false;
  std::optional<std::uint32_t> size = {}, stored_size = {}, crc = {};
};

inline std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string wrapped(size, '\0');
  compress(reinterpret_cast<Bytef*>(wrapped.data()), &size, reinterpret_cast<const Bytef*>(bytes.data()),
           bytes.size());
  return wrapped.substr(2, size - 6);  // without zlib's own header and checksum
}

inline std::string zip_of(const std::vector<Member>& members) {
  std::string body, directory;
  for (const Member& member : members) {
    const std::string stored = member.deflate ? deflated(member.bytes) : member.bytes;
    const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(member.bytes.data()), member.bytes.size());
    const std::string fields = little_endian(20, 4) + little_endian(member.deflate ? Z_DEFLATED : 0, 6) +
                               little_endian(member.crc.value_or(crc), 4) +
                               little_endian(member.stored_size.value_or(stored.size()), 4) +
                               little_endian(member.size.value_or(member.bytes.size()), 4) +
                               little_endian(member.name.size(), 4);
    directory.append("PK\1\2\24\3")
        .append(fields)
        .append(10, '\0')
        .append(little_endian(body.size(), 4))
        .append(member.name);
    body.append("PK\3\4").append(fields).append(member.name).append(stored);
  }
  const std::string count = little_endian(members.size(), 2);
  return body + directory + "PK\5\6" + little_endian(0, 4) + count + count +
         little_endian(directory.size(), 4) + little_endian(body.size(), 6);
}

// Throws std::logic_error if the stream breaks its promises.
inline std::string elements_of(const dumps::Dump& dump, std::size_t tensor) {
  const compare::TensorInfo& info = dump.tensors.at(tensor);
  std::string bytes;
  const auto stream = dump.read(tensor);
  for (auto piece = stream->next(); !piece.empty(); piece = stream->next()) {
    if (piece.size() % size_of(info.type) != 0) throw std::logic_error("a piece splits an element");
    bytes.append(reinterpret_cast<const char*>(piece.data()), piece.size());
  }
  if (dumps::checked_bytes(info) != bytes.size())
    throw std::logic_error("the elements do not fill the shape");
  return bytes;
}

// Any file must be read, or refused by name. Returns whether it was read, and throws if it was neither.
inline bool read_or_refuse(const std::filesystem::path& path, const dumps::ReadOptions& options) {
  constexpr std::uint64_t kLargestRead = 1 << 20;
  try {
    const auto dump = dumps::open_dump(path, options);
    for (std::size_t i = 0; i < dump->tensors.size(); ++i) {
      if (dumps::checked_bytes(dump->tensors[i]).value() <= kLargestRead) elements_of(*dump, i);
    }
    return true;
  } catch (const std::runtime_error& error) {
    if (std::string_view(error.what()).find(path.string()) == std::string_view::npos) throw;
    return false;
  }
}

// Changes to an archive mostly fail its checksums. This puts them where the pickle's parser sees them.
inline std::string torch_file_of(const std::string& pickle,
                                 const std::string& storage = std::string(128, '\1')) {
  return zip_of({{"a/data.pkl", pickle}, {"a/data/0", storage}, {"a/data/1", storage, true}});
}

}  // namespace repro::tests
