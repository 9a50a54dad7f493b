#include "src/core/ranks/agreement.hpp"

#include <array>
#include <exception>
#include <string_view>
#include <vector>

#include "src/core/fail.hpp"

namespace repro::core {
namespace {

struct Record {
  std::uint64_t hash = 0;     // of the whole text
  std::uint64_t failure = 0;  // a Status, if the text is an error's
  std::array<char, 496> start{};

  [[nodiscard]] std::string_view text() const {
    return {start.begin(), std::find(start.begin(), start.end(), '\0')};
  }
};
static_assert(sizeof(Record) == kRecordBytes);

Record record_of(std::string_view text, std::uint64_t failure = 0) {
  // FNV-1a, since std::hash may differ between the ranks' builds.
  Record record{0xCBF29CE484222325, failure};
  for (const unsigned char byte : text) record.hash = (record.hash ^ byte) * 0x100000001B3;
  text.copy(record.start.data(), record.start.size());
  return record;
}

}  // namespace

void agree(Transport& transport, const char* operation, const std::function<std::string()>& prepare) {
  std::vector<Record> records(transport.ranks);
  std::exception_ptr own_failure;
  try {
    records[transport.rank] = record_of(prepare());
  } catch (const Error& error) {
    records[transport.rank] = record_of(error.what(), static_cast<std::uint64_t>(error.status()));
    own_failure = std::current_exception();
  }
  transport.gather_records(std::as_writable_bytes(std::span(records)));

  if (own_failure) std::rethrow_exception(own_failure);
  for (int rank = 0; rank < transport.ranks; ++rank) {
    if (records[rank].failure == 0) continue;
    fail(static_cast<Status>(records[rank].failure), operation, ": rank ", rank,
         " failed: ", records[rank].text());
  }
  for (int rank = 1; rank < transport.ranks; ++rank) {
    if (records[rank].hash == records[0].hash && records[rank].start == records[0].start) continue;
    fail(Status::invalid_argument, operation, ": the ranks disagree: rank 0 has \"", records[0].text(),
         "\" but rank ", rank, " has \"", records[rank].text(), "\"",
         records[rank].start == records[0].start ? ", and they differ after that" : "");
  }
}

}  // namespace repro::core
