// What all binary formats come down to: a list of tensors, and where and how each is stored.
#pragma once

#include <bit>

#include "src/dumps/dump.hpp"
#include "src/dumps/storage/strided.hpp"
#include "src/dumps/storage/zip_archive.hpp"

namespace repro::dumps {

static_assert(std::endian::native == std::endian::little, "dumps are read on little-endian machines only");

// These bound the memory that a file's description can take.
inline constexpr std::size_t kMaxTensors = 250'000;
inline constexpr std::size_t kMaxAxes = 64;
inline constexpr std::size_t kMaxNameBytesInAll = 32 << 20;

void require_tensor_count(std::size_t count);
void require_axis_count(std::size_t count);

struct Placement {
  std::uint64_t offset = 0;  // in bytes
  Strides strides = {};      // none for row-major order
  bool big_endian = false;
  std::size_t member = 0;                            // of an archive
  std::shared_ptr<const HeldTensor> held = nullptr;  // in place of all these
};

// Bytes that mean nothing to us. Reports give their type as u8.
compare::TensorInfo bytes_tensor(std::string name, std::uint64_t size, compare::Role role);

// Makes a tensor one of a type that we do not know. An element of several bytes becomes one more axis.
void make_opaque(compare::TensorInfo& tensor, Placement& placement, std::string_view type,
                 std::int64_t element_bytes);

class BinaryDump : public Dump {
 public:
  BinaryDump(InputFile its_file, std::string_view its_format, ReadOptions its_options);

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const override;
  [[nodiscard]] std::unique_ptr<compare::ElementStream> read_written_as(std::size_t tensor) const override;

  // The caller has checked that the elements lie within their file or member.
  void add(compare::TensorInfo tensor, Placement placement);
  void add(HeldTensor tensor);
  // Each text is kept once, and only the first few.
  void note(const std::string& text);
  // Throws if two tensors have one name, as one of them would go unseen.
  void require_distinct_names() const;

  const InputFile file;
  const std::string_view format;  // a literal, as `naming_file` takes it
  const ReadOptions options;
  std::unique_ptr<ZipArchive> archive;  // if the file is one

 private:
  std::vector<Placement> placements_;
  std::size_t name_bytes_ = 0;
};

}  // namespace repro::dumps
