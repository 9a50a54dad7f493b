#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <fstream>
#include <map>
#include <random>
#include <sstream>

#include "src/dumps/safetensors_writer.hpp"
#include "src/dumps/storage/strided.hpp"
#include "src/dumps/storage/zip_archive.hpp"
#include "tests/dumps/dump_testing.hpp"
#include "tests/support/device_testing.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using compare::ElementType;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Written by make_samples.py, and copied beside the tests by the build.
fs::path sample(const std::string& name) {
  return fs::read_symlink("/proc/self/exe").parent_path() / "dump-samples" / name;
}

using Row = std::vector<std::string>;

std::vector<Row> read_tsv(const fs::path& path) {
  std::vector<Row> rows;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    rows.emplace_back();
    std::istringstream fields(line + '\t');
    for (std::string field; std::getline(fields, field, '\t');) rows.back().push_back(field);
  }
  return rows;
}

// Each array's name, type, shape and bytes.
std::vector<Row> describe(const dumps::Dump& dump) {
  std::vector<Row> rows;
  for (const compare::TensorInfo& tensor : dump.tensors) {
    const std::string bytes = elements_of(dump, &tensor - dump.tensors.data());
    if (!tensor.is_array()) continue;
    const std::vector<std::uint8_t> numbers(bytes.begin(), bytes.end());
    rows.push_back({tensor.name, std::string(tensor.type_name()),
                    fmt::to_string(fmt::join(tensor.shape, "x")),
                    fmt::format("{:02x}", fmt::join(numbers, ""))});
  }
  return rows;
}

std::string npy_with_header(const std::string& header, const std::string& data) {
  return "\x93NUMPY\1\0"s + little_endian(header.size(), 2) + header + data;
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                bool fortran = false) {
  return npy_with_header(fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}\n", descr,
                                     fortran ? "True" : "False", shape),
                         data);
}

std::string pickled(const std::string& text) { return "X" + little_endian(text.size(), 4) + text; }

std::string pickled_tuple(const std::vector<std::int64_t>& numbers) {
  std::string bytes = "(";
  for (const std::int64_t number : numbers) bytes += "\x8a\x08" + little_endian(number, 8);
  return bytes + "t";
}

std::string pickled_tensor(const compare::Shape& shape, const dumps::Strides& strides,
                           std::int64_t offset = 0, const std::string& key = "0") {
  return "ctorch._utils\n_rebuild_tensor_v2\n((" + pickled("storage") + "ctorch\nShortStorage\n" +
         pickled(key) + pickled("cpu") + "K\1tQ\x8a\x08" + little_endian(offset, 8) + pickled_tuple(shape) +
         pickled_tuple(strides) + "\x89}tR";
}

std::string random_bytes(std::mt19937& engine, std::size_t count) {
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(engine());
  return bytes;
}

void expect_refusal(const std::function<void()>& body, const fs::path& path, const std::string& cause) {
  EXPECT_THAT(body, ::testing::ThrowsMessage<std::runtime_error>(
                        ::testing::AllOf(HasSubstr(cause), HasSubstr(path))));
}

class BinaryDumps : public ::testing::Test {
 protected:
  fs::path write(const std::string& name, const std::string& contents) {
    fs::remove(folder / name);  // some file systems flush a file that is overwritten
    write_text(folder / name, contents);
    return folder / name;
  }

  std::unique_ptr<dumps::Dump> open(const std::string& name, const std::string& contents) {
    return dumps::open_dump(write(name, contents), options);
  }

  void expect_refused(const std::string& name, const std::string& contents, const std::string& cause) {
    expect_refusal([&] { describe(*open(name, contents)); }, folder / name, cause);
  }

  TemporaryFolder folder;
  dumps::ReadOptions options;
  std::mt19937 engine{1};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(BinaryDumps, HoldWhatNumPyAndPyTorchSayTheyWrote) {
  std::map<std::string, std::vector<Row>> files;
  for (const Row& row : read_tsv(sample("expected.tsv"))) {
    const fs::path path = sample(row[0]);
    if (row[1] == "!") {
      expect_refusal([&] { dumps::open_dump(path, {}); }, path, row[2]);
    } else {
      const auto type = compare::element_type_named(row[2]);
      files[row[0]].push_back({row[1], type ? std::string(name(*type)) : row[2], row[3], row[4]});
    }
  }
  EXPECT_EQ(files.size(), 36U);
  for (const auto& [file, expected] : files) {
    const bool needs_its_name = file.ends_with(".pb") || file.ends_with(".json");
    const auto dump =
        needs_its_name ? dumps::open_dump(sample(file), {}) : open("no extension", read_text(sample(file)));
    EXPECT_EQ(describe(*dump), expected) << file;
    EXPECT_EQ(dump->order_is_recorded,
              !needs_its_name && !file.ends_with(".npy") && !file.ends_with(".safetensors"))
        << file;
    EXPECT_TRUE(dumps::looks_like_dump(sample(file), {})) << file;
  }
}

TEST_F(BinaryDumps, HoldTheSameValuesInEveryProtocolAndFormatOfPyTorch) {
  const auto number = [](auto value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const std::map<std::string, std::string> expected{{"loss", number(0.25)},
                                                    {"step", number(1LL << 40)},
                                                    {"done", "\1"},
                                                    {"note", "\"größe\""},
                                                    {"ids", number(1LL) + number(2LL)},
                                                    {"none", "null"},
                                                    {"args.__class__", "argparse.Namespace"},
                                                    {"args.lr", number(0.5)},
                                                    {"score", number(0.75)},
                                                    {"key", "bytes ff00"}};
  for (const std::string file : {"zip1", "zip2", "zip5", "plain1", "plain2", "plain4"}) {
    const auto dump = dumps::open_dump(sample("older/" + file + ".pt"), {});
    std::map<std::string, std::string> values;
    for (std::size_t i = 0; i < dump->tensors.size(); ++i) {
      if (!dump->tensors[i].is_array()) values[dump->tensors[i].name] = elements_of(*dump, i);
    }
    EXPECT_EQ(values, expected) << file;
  }
}

TEST_F(BinaryDumps, OfEnginesAreRefusedWhereverTheyAreCut) {
  for (const std::string name : {"engines/model.gguf", "engines/output_0.pb", "older/plain2.pt"}) {
    const std::string whole = read_text(sample(name));
    // GGUF ends in padding.
    for (std::size_t size = 0; size + (name.ends_with(".gguf") ? 64 : 0) < whole.size();
         size += 1 + size / 16)
      EXPECT_FALSE(read_or_refuse(write(fs::path(name).filename(), whole.substr(0, size)), {}))
          << name << size;
  }
}

TEST_F(BinaryDumps, OfTheSharedCasesAgreeDifferOrAreRefused) {
  const auto cases = test_data("cases/dumps");
  if (!cases) GTEST_SKIP() << "REPRO_TEST_DATA is not set";
  int count = 0;
  for (const Row& row : read_tsv(*cases / "cases.tsv")) {
    const auto is_binary = [](const std::string& file) {
      return file.find(".np") != file.npos || file.ends_with(".safetensors");
    };
    if (!is_binary(row[0]) || !is_binary(row[1])) continue;
    ++count;
    const bool both_read = read_or_refuse(*cases / row[0], {}) && read_or_refuse(*cases / row[1], {});
    EXPECT_EQ(both_read, row[2] != "2") << row[3];
    if (!both_read) continue;
    const auto contents = [&](const std::string& file) {
      std::vector<Row> tensors = describe(*dumps::open_dump(*cases / file, {}));
      if (tensors.size() == 1) tensors[0][0].clear();
      std::ranges::sort(tensors);
      return tensors;
    };
    EXPECT_EQ(contents(row[0]) == contents(row[1]), row[2] == "0") << row[3];
  }
  EXPECT_GE(count, 150);
}

TEST_F(BinaryDumps, OfEveryTypeComeBackFromTheWriterInItsOrder) {
  const std::string bytes = random_bytes(engine, 96);
  std::vector<dumps::Tensor> tensors;
  for (int i = 0; i <= static_cast<int>(ElementType::packed_f6_e3m2); ++i) {
    const auto type = static_cast<ElementType>(i);
    tensors.push_back({fmt::format("\"{}\n", name(type)),
                       type,
                       {2, 3},
                       std::as_bytes(std::span(bytes).first(6 * size_of(type)))});
  }
  const fs::path path = folder / "all.safetensors";
  dumps::write_safetensors(path, tensors, dumps::TensorOrder::recorded);
  const auto dump = dumps::open_dump(path, {});
  EXPECT_TRUE(dump->order_is_recorded);
  ASSERT_EQ(dump->tensors.size(), tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    EXPECT_THAT(dump->tensors[i], ::testing::FieldsAre(tensors[i].name, tensors[i].type, tensors[i].shape,
                                                       compare::Role::tensor, "", ::testing::_, false));
    EXPECT_EQ(elements_of(*dump, i), bytes.substr(0, tensors[i].bytes.size()));
  }
  dumps::write_safetensors(path, tensors);
  EXPECT_FALSE(dumps::open_dump(path, {})->order_is_recorded);

  const auto expect_unwritten = [&](const std::string& name, std::int64_t size, const std::string& cause) {
    expect_refusal([&] { dumps::write_safetensors(path, {tensors[0], {name, ElementType::u8, {size}, {}}}); },
                   path, cause);
  };
  expect_unwritten(tensors[0].name, 0, "is taken");
  expect_unwritten("__metadata__", 0, "is taken");
  expect_unwritten("\xff", 0, "not UTF-8");
  expect_unwritten("x", 1, "does not fit");
  EXPECT_EQ(dumps::open_dump(path, {})->tensors.size(), tensors.size());
}

TEST_F(BinaryDumps, WithAnyStridesAreGatheredAtAnyBufferSizes) {
  const std::string stored = random_bytes(engine, 1 << 16);
  const auto source = dumps::InputFile(write("stored", stored)).open();
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(engine() % end); };
  for (int trial = 0; trial < 300; ++trial) {
    using enum ElementType;
    compare::TensorInfo tensor{"", std::array{u8, f16, f32, f64, c128}.at(below(5)), {}};
    const std::size_t size = size_of(tensor.type);
    dumps::Strides strides;
    std::vector<std::int64_t> places = {0};
    for (std::int64_t axes = below(5); axes > 0; --axes) {
      tensor.shape.push_back(1 + below(9));
      strides.push_back(below(below(2) == 0 ? 4 : 120));
      for (const std::int64_t place : std::exchange(places, {})) {
        for (std::int64_t i = 0; i < tensor.shape.back(); ++i) places.push_back(place + i * strides.back());
      }
    }
    std::string expected, gathered;
    for (const std::int64_t place : places) expected += stored.substr(3 + place * size, size);
    dumps::StridedReader reader(*source, 3, tensor, strides, {16 << below(14), 16 << below(14), below(100)});
    for (auto slab = reader.next_slab(); !slab.empty(); slab = reader.next_slab()) {
      gathered.append(reinterpret_cast<const char*>(slab.data()), slab.size());
    }
    ASSERT_TRUE(gathered == expected) << fmt::format("{} by {}", tensor.shape, strides);
  }
}

TEST_F(BinaryDumps, ThatAreLargeDeflatedAndTransposedRead) {
  constexpr std::size_t kRows = 1100, kCols = 500;
  std::string stored(kRows * kCols * 8, '\0'), expected = stored;
  for (int i = 0; i < 100; ++i) {
    const std::size_t row = engine() % kRows, col = engine() % kCols;
    stored[(col * kRows + row) * 8 + 7] = expected[(row * kCols + col) * 8] = static_cast<char>(i);
  }
  const auto dump = open("a.npz", zip_of({{"x.npy", npy(">i8", "1100, 500", stored, true), true}}));
  EXPECT_TRUE(elements_of(*dump, 0) == expected);
}

TEST_F(BinaryDumps, OfHonestlyCompressedZerosRead) {
  const std::string zeros(8 << 20, '\0');
  const std::string file = zip_of({{"x.npy", npy("|u1", std::to_string(zeros.size()), zeros), true}});
  EXPECT_LT(file.size() * 990, zeros.size());
  EXPECT_TRUE(elements_of(*open("a.npz", file), 0) == zeros);
}

TEST_F(BinaryDumps, WithoutAStatedTypeTakeTheUsers) {
  const std::string bytes = "\0\1\2\3"s;
  const auto guessed = open("a.npy", npy("<V1", "4,", bytes));
  EXPECT_EQ(guessed->tensors.at(0).type, ElementType::u8);
  EXPECT_THAT(guessed->notes, ElementsAre(HasSubstr("--dtype")));
  EXPECT_THAT(describe(*open("a.npy", npy("|V4", "1,", bytes))),
              ElementsAre(Row{"", "|V4", "1x4", "00010203"}));
  expect_refused("output", bytes, "--dtype");
  EXPECT_TRUE(open("output", "1 2\n")->is_text);
  EXPECT_FALSE(dumps::looks_like_dump(write("a.bin", bytes), options));

  options.type = ElementType::e4m3;
  EXPECT_EQ(open("a.npy", npy("<V1", "4,", bytes))->tensors.at(0).type, ElementType::e4m3);
  EXPECT_EQ(open("a.npy", npy("|i1", "4,", bytes))->tensors.at(0).type, ElementType::i8);
  EXPECT_TRUE(dumps::looks_like_dump(folder / "a.bin", options));
  EXPECT_FALSE(dumps::looks_like_dump(folder / "README.md", options));

  options.type = ElementType::f16;
  EXPECT_TRUE(open("output", "1 2\n")->is_text);
  EXPECT_THAT(describe(*open("output", bytes)), ElementsAre(Row{"", "f16", "2", "00010203"}));
  expect_refused("a.bin", "123", "3 bytes are not f16");
  expect_refused("a.bin", "", "empty");
  options.shape = {2, 1};
  EXPECT_EQ(open("a.bin", bytes)->tensors.at(0).shape, options.shape);
  expect_refused("a.bin", bytes + bytes, "8 bytes are not f16 of shape [2, 1]");
}

TEST_F(BinaryDumps, WithTheNamesOfCheckpointsCountIfTheirContentSaysSo) {
  options.type = ElementType::u8;
  for (const char* name : {"last.ckpt", "best.pth.TAR"}) {
    EXPECT_TRUE(dumps::looks_like_dump(write(name, read_text(sample("lone.pt"))), {})) << name;
    EXPECT_FALSE(dumps::looks_like_dump(write(name, "other"), options)) << name;
  }
}

TEST_F(BinaryDumps, ThatAreErrorPagesAreRefusedEvenWithAType) {
  options.type = ElementType::u8;
  for (const char* name : {"a.npy", "a.NPZ", "a.pt"})
    expect_refused(name, "<html>404</html>\n", R"(starts with "<html>)");
  expect_refused("a.safetensors", "<html>404</html>\n", "claims a header");
}

TEST_F(BinaryDumps, WithLyingNpyHeadersAreRefused) {
  expect_refused("a.npy", npy("<f4", "2,", "1234567"), "does not fit its 7 bytes");
  expect_refused("a.npy", npy("<f4", "1,", "12345"), "does not fit its 5 bytes");
  expect_refused("a.npy", npy("<f4", "4294967296, 4294967296, 0", ""), "does not fit");
  expect_refused("a.npy", npy("<f4", "-1,", ""), "a size from 0");
  expect_refused("a.npy", npy("|O", "1,", "1"), "pickled");
  expect_refused("a.npy", npy("\x1b[2J\xc2\x9b", "1,", "1"), R"("\u001b[2J\u009b")");
  expect_refused("a.npy", npy_with_header("{'shape': (), 'shape': ()}", ""), "repeated key");
  expect_refused("a.npy", npy_with_header("{'shape': ()}", ""), "lacks descr");
  expect_refused("a.npy", "\x93NUMPY\2\0\xff\xff\xff\xff"s, "claims a header of 4294967295");
}

TEST_F(BinaryDumps, InLyingArchivesAreRefused) {
  const std::string array = npy("|u1", "4,", "1234");
  const auto size = static_cast<std::uint32_t>(array.size());
  const auto refused = [&](const std::vector<Member>& members, const std::string& cause) {
    expect_refused("a.npz", zip_of(members), cause);
  };
  refused({{.name = "x.npy", .bytes = array, .crc = 1}}, "CRC");
  refused({{.name = "x.npy", .bytes = array, .deflate = true, .crc = 0}}, "CRC");
  refused({{.name = "x.npy", .bytes = npy("|u1", "2, 2", "1234", true), .crc = 1}}, "CRC");
  refused({{"x.npy", array, true, 4'000'000'000}}, "cannot hold");
  refused({{"x.npy", array + std::string(100'000, '\0'), true, size}}, "holds more than");
  refused({{"x.npy", array.substr(0, size - 1), true, size}}, "holds less than");
  refused({{"x.npy", array + std::string(100'000, '\0'), true}}, "does not fit its 100004 bytes");
  refused({{"x.npy", array, true, size, 200}, {"y.npy", array + array + array}}, "overlap");
  refused({{"x.npy", array, true, size, 9000}}, "past the end");
  refused({{"x.npy", array}, {"x.npy", array}}, R"(have the name "x")");
  refused({{"notes.txt", "1"}}, "neither");

  std::string file = zip_of({{"x.npy", array}, {"y.npy", array}});
  expect_refused("a.npz", file.substr(0, file.size() / 2), "cut short");
  file[file.size() - 14] = file[file.size() - 12] = 1;
  expect_refused("a.npz", file, "does not have the 1 entries");
  EXPECT_TRUE(open("a.npz", zip_of({}))->tensors.empty());
}

TEST_F(BinaryDumps, WithHostilePicklesAreRefused) {
  const auto refused = [&](const std::string& pickle, const std::string& cause) {
    expect_refused("a.pt", torch_file_of("\x80\2" + pickle + "."), cause);
  };
  const fs::path witness = folder / "witness";
  refused("cposix\nsystem\n" + pickled("touch " + witness.string()) + "\x85R", "posix.system");
  EXPECT_FALSE(fs::exists(witness));

  EXPECT_EQ(elements_of(*open("a.pt", torch_file_of(pickled_tensor({2}, {62}, 1) + ".")), 0).size(), 4U);
  refused(pickled_tensor({2}, {63}, 1), "does not fit its storage");
  refused(pickled_tensor({5}, {1LL << 62}), "does not fit its storage");
  refused(pickled_tensor({2, 2}, {1}), "does not fit its storage");
  refused(pickled_tensor({2}, {-1}, 1), "negative");
  refused(pickled_tensor({1LL << 60}, {0}), "expand past");
  refused(pickled_tensor(compare::Shape(65, 1), dumps::Strides(65, 1)), "64 axes");
  refused(pickled_tensor({1}, {1}, 0, "9"), R"(lacks the record "data/9")");
  const std::string one = pickled_tensor({1}, {1});
  refused("}(K\1" + one + pickled("1") + one + "u", R"(have the name "1")");
  refused("}" + pickled(std::string(2000, 'n')) + one + "s", "limit of 1024 bytes");

  refused("N" + std::string(10'000, '\x85'), "nest more than");
  refused("]q\0h\0a"s, "hold themselves");
  std::string doubling = "N";
  for (int i = 0; i < 60; ++i) doubling += "q\0h\0\x86"s;
  refused(doubling, "more than 1000000 values");
  refused("Nr\xff\xff\xff\xff", "skips to entry");
  refused("h\7", "not set");
  refused("(R", "takes more values");
  refused("\x8d" + little_endian(UINT64_MAX, 8), "ends too soon");
  expect_refused("a.pt", zip_of({{"a/data.pkl", "N."}, {"a/constants.pkl", ")."}}), "TorchScript");
  expect_refused("a.pt", zip_of({{"a/data.pkl", one + "."}, {.name = "a/data/0", .bytes = "1234", .crc = 1}}),
                 "CRC");
}

TEST_F(BinaryDumps, ThatChangeWhileBeingReadGiveAMessage) {
  const fs::path path = folder / "a.npy";
  const auto dump = open("a.npy", npy("|u1", "1000000,", std::string(1'000'000, '1')));
  const auto stream = dump->read(0);
  EXPECT_FALSE(stream->next().empty());
  fs::resize_file(path, 1000);
  expect_refusal([&] { stream->next(); }, path, "shrank");
  expect_refusal([&] { elements_of(*dump, 0); }, path, "changed");
}

TEST_F(BinaryDumps, HoldNoDescriptors) {
  const auto descriptors = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = descriptors();
  std::vector<std::unique_ptr<dumps::Dump>> kept;
  for (const char* name : {"version1.npy", "deflated.npz", "views.pth", "types.safetensors"}) {
    kept.push_back(dumps::open_dump(sample(name), {}));
    describe(*kept.back());
  }
  EXPECT_EQ(descriptors(), before);
}

TEST_F(BinaryDumps, WithRandomChangesAreReadOrRefusedByName) {
  const auto mutate = [&](const std::string& name, const std::string& clean, bool is_pickle) {
    int read_count = 0;
    constexpr int kTrials = 150;
    for (int trial = 0; trial < kTrials; ++trial) {
      std::string bytes = clean;
      const std::size_t place = engine() % bytes.size();
      if (trial % 8 == 0) {
        bytes.erase(place, 1 + engine() % 16);
      } else {
        bytes[place] = static_cast<char>(trial % 2 == 0 ? engine() : bytes[place] + 1);
      }
      read_count += read_or_refuse(write(name, is_pickle ? torch_file_of(bytes) : bytes), {}) ? 1 : 0;
    }
    EXPECT_GT(read_count, 0) << name;
    EXPECT_LT(read_count, kTrials) << name;
  };
  for (const char* name : {"version2.npy", "zip64.npz", "deflated.pt", "types.safetensors", "older/plain1.pt",
                           "engines/model.gguf", "engines/int8.pb"}) {
    mutate(fs::path(name).filename(), read_text(sample(name)), false);
  }
  const dumps::ZipArchive views{dumps::InputFile(sample("views.pth"))};
  mutate("views.pt", views.open(0, dumps::Access::forward)->read_string(0, views.members().at(0).size), true);
}

}  // namespace
}  // namespace repro::tests
