// Tables of printed numbers, as people save them.
#include "src/dumps/text/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <random>

#include "src/compare/streams.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

using compare::ElementType;
using compare::Shape;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

struct Read {
  compare::TensorInfo info;
  std::vector<std::uint64_t> bits;
  std::string notes;
  dumps::TextWords words;
};

Read read_table(const std::string& text, const dumps::ReadOptions& options = {}) {
  const TemporaryFolder folder;
  write_text(folder / "t.csv", text);
  const auto dump = dumps::open_text(folder / "t.csv", options);
  Read read{dump->tensors.at(0), {}, fmt::to_string(fmt::join(dump->notes, "\n")), dump->words};
  const std::size_t size = std::min<std::size_t>(8, size_of(read.info.type));
  const auto stream = dump->read(0);
  for (auto piece = stream->next(); !piece.empty(); piece = stream->next()) {
    for (std::size_t at = 0; at < piece.size(); at += size)
      std::memcpy(&read.bits.emplace_back(), &piece[at], size);
  }
  return read;
}

Read read_as(ElementType type, const std::string& text) { return read_table(text, {type, std::nullopt}); }

std::vector<std::uint64_t> bits_of(const std::vector<double>& values) {
  std::vector<std::uint64_t> bits(values.size());
  std::memcpy(bits.data(), values.data(), values.size() * sizeof(double));
  return bits;
}

void expect_table(const std::string& text, const Shape& shape, const std::vector<double>& values,
                  const char* note = "") {
  SCOPED_TRACE(text);
  const Read read = read_table(text);
  EXPECT_EQ(read.info.shape, shape);
  EXPECT_EQ(read.bits, bits_of(values));
  EXPECT_THAT(read.notes, HasSubstr(note));
}

TEST(TextDump, EveryWayOfSavingReadsAsTheCleanFile) {
  const std::vector<std::pair<const char*, const char*>> forms{
      {"1.5,-2.25\n0.03,4000.5\n", ""},
      {"1.5,-2.25\r\n0.03,4000.5", ""},
      {"1.5,-2.25\r0.03,4000.5\r", ""},
      {"\xEF\xBB\xBF+1.5, -2.25 \n 3E-2 ,4.0005D+3\n\n", ""},
      {"  1.5   \u22122.25\n .03\t 4000.5 \n", ""},
      {"1.5\t-2.25\n0.03\t4000.5\n", ""},
      {"1.5|-2.25\n0.03|4000.5\n", ""},
      {"0x1.8p+0,-0x1.2p+1\n0.03,4000.5\n", ""},
      {"\"1.5\",\"-2.25\"\n\"0.03\",\"4,000.5\"\n", ""},
      {"1,5;-2,25\n0,03;4.000,5\n", "commas mark decimals"},
      {"1,5 -2,25\n3,0e-2 4000,5\n", "commas mark decimals"},
      {"\"1,5\",\"-2,25\"\n\"0,03\",\"4 000,5\"\n", "commas mark decimals"},
      {"1.5,-2.25,\n0.03,4000.5,\n", "1 empty and unnamed column"},
      {"1.5,-2.25\n\n0.03,4000.5\n", "blank, not read as NaN: line 2"},
      {"# a b\n1.5 -2.25 # first\n# between\n0.03 4000.5\n# end", "\"# a b\" on line 1 and 3 more"},
      {"\"a, \"\"b\"\"\",\"two\nlines\"\n1.5,-2.25\n0.03,4000.5\n", "is a header"},
      {"Run 3 of 10,\n,\na,b\n1.5,-2.25\n0.03,4000.5\n", "titles: \"Run 3 of 10,\" on line 1"},
      {"Report,\n,\n1.5,-2.25\n0.03,4000.5\n", "titles"},
      {",a,b\n-,m,s\n0.0,1.5,-2.25\n,,\n1.0,0.03,4000.5\n,,", "skipped as an index"},
      {"Losses of run 3\n1.5 -2.25\n0.03 4000.5\n", "titles"},
      {"sep=;\n1.5;-2.25\n0.03;4000.5\n", "sep=;"},
      {"0,1\n1.5,-2.25\n0.03,4000.5\n", "line 1, \"0,1\", is a header"},
      {",0,1\n0,1.5,-2.25\n1,0.03,4000.5\n", "skipped as an index"},
      {"\"a\" \"b\"\n\"1\" 1.5 -2.25\n\"2\" 0.03 4000.5\n", "skipped as an index"},
      {"     0      1\n0  1.50   -2.25\n1  0.03 4000.50\n", "skipped as an index"},
      {",a,b\n7,1.5,-2.25\n3,0.03,4000.5\n", "labels, not numbers, are in column 1"},
      {"layer,0,1\nhead 10 of 12,1.5,-2.25\nhead 11 of 12,0.03,4000.5\n",
       "labels, not numbers, are in column 1"},
      {"1.5,cat,-2.25\n0.03,dog,4000.5\n", "labels, not numbers, are in column 2"},
  };
  for (const auto& [text, note] : forms) expect_table(text, {2, 2}, {1.5, -2.25, 0.03, 4000.5}, note);
  EXPECT_EQ(read_table(forms[0].first).notes, "");
}

TEST(TextDump, KeepsWhatMayBeData) {
  expect_table("0,1\n2,3\n", {2, 2}, {0, 1, 2, 3}, "is read as data");
  expect_table("Losses\n0,0.5\n1,0.25\n", {2, 2}, {0, 0.5, 1, 0.25});
  expect_table("step,loss\n0,0.5\n1,0.25\n", {2, 2}, {0, 0.5, 1, 0.25});
  expect_table("a,b\n,\n1.5,NA\n,\n", {3, 2}, {NAN, NAN, 1.5, NAN, NAN, NAN}, "rows of NaN");
  expect_table("a,b\n1.5,\n2.5,\n", {2, 2}, {1.5, NAN, 2.5, NAN});
  expect_table(",a,b\n0,,\n1,2.5,3.5\n", {2, 2}, {NAN, NAN, 2.5, 3.5});
  expect_table("#N/A,1.5\n2.5,-NaN\n", {2, 2}, {NAN, 1.5, 2.5, -NAN});
  expect_table("x\n\"\"\nINF\n-Infinity\n-0.0\n5e-324\n", {5}, {NAN, HUGE_VAL, -HUGE_VAL, -0.0, 5e-324});
  expect_table("True,FALSE\n", {1, 2}, {1, 0}, "read as 1 and 0");
  expect_table("1,5\n2,25\n", {2, 2}, {1, 5, 2, 25}, "two integers");
  expect_table("1,5\n2,05\n", {2}, {1.5, 2.05}, "commas mark decimals");
  expect_table("name\tx\ty\nlayer 1\t0.5\t1\nb\t2.5\t3\nc\t4.5\t5\n", {3, 2}, {0.5, 1, 2.5, 3, 4.5, 5});
  expect_table("1.234;0,5\n", {1, 2}, {1234, 0.5}, "points mark thousands");
}

TEST(TextDump, FaultsAndAmbiguitiesNameTheirLine) {
  const std::vector<std::pair<std::string, const char*>> faults{
      {"", "t.csv: it holds no numbers"},
      {"a,b\n", "hold no row of numbers"},
      {"1,2\n3,oops\n5,6\n", "line 2, column 2: \"oops\" is not a number"},
      {"1,oops\n3,4\n5,6\n", "line 1, \"1,oops\", has words and numbers"},
      {"1.5E 01,2.5E 06,3.5\n4,5,6\n7,8,9\n", "has words and numbers"},
      {"1.5,2,3\n4,5,6\n7,8", "line 3, \"7,8\", has 2 field(s), but line 1 has 3"},
      {"1.5\n2.5\ndone\x1b[2J\n", "\"done\\x1b[2J\" is not a number"},
      {"1.5;2\n3,5;4\n", "\"1.5\" on line 1 has a decimal point, but \"3,5\" on line 2"},
      {"7\t1,234\n8\t9\n", "\"1,234\" on line 1 may mark decimals or thousands"},
      {"1e999\n", "outside the range of f64"},
      {std::string("\xFF\xFE\x31\0\n\0", 6), "UTF-8"},
  };
  for (const auto& fault : faults) {
    EXPECT_THAT([&] { read_table(fault.first); }, ThrowsMessage<std::runtime_error>(HasSubstr(fault.second)));
  }
}

TEST(TextDump, IntegersBeyondF64KeepEveryDigit) {
  EXPECT_EQ(read_table("9007199254740992\n").info.type, ElementType::f64);
  const Read wide = read_table("9007199254740993\n-1\n");
  EXPECT_EQ(wide.info.type, ElementType::i64);
  EXPECT_THAT(wide.bits, ElementsAre(9007199254740993U, UINT64_MAX));
  EXPECT_THAT(read_table("18446744073709551615\n").bits, ElementsAre(UINT64_MAX));
}

TEST(TextDump, RoundsOnceToTheGivenType) {
  EXPECT_THAT(read_as(ElementType::f32, "7.038531e-26 nan 1e-60").bits,
              ElementsAre(std::bit_cast<std::uint32_t>(7.038531e-26F), 0x7FC00000, 0));
  EXPECT_THAT(read_as(ElementType::f16, "0.1 -inf 2049 nan").bits,
              ElementsAre(0x2E66, 0xFC00, 0x6800, 0x7E00));
  EXPECT_THAT(read_as(ElementType::bf16, "0.1 -0.0").bits, ElementsAre(0x3DCD, 0x8000));
  EXPECT_THAT(read_as(ElementType::i8, "-128 1.27e+02").bits, ElementsAre(0x80, 0x7F));
  EXPECT_THROW(read_as(ElementType::i8, "128"), std::runtime_error);
  EXPECT_THROW(read_as(ElementType::i32, "0.5"), std::runtime_error);
  EXPECT_THROW(read_as(ElementType::f16, "70000"), std::runtime_error);
  EXPECT_THROW(read_as(ElementType::packed_f4, "1"), std::runtime_error);
  EXPECT_EQ(read_table("1\n2\n", {std::nullopt, Shape{2, 1}}).info.shape, (Shape{2, 1}));
}

TEST(TextDump, ReadsNumPysComplexNumbers) {
  expect_table(" (1.5e+00-2.0e+00j)  (0.0e+00+-3.0e+00j) 4j\n", {1, 3}, {1.5, -2, 0, -3, 0, 4});
}

TEST(TextDump, HashesTheWordsThatItPassesOver) {
  const dumps::TextWords words = read_table("name,x\ncat,0.5\ndog,1.5\n").words;
  EXPECT_EQ(read_table("\"name\";x\r\n\"cat\";0,5\r\ndog;1,5").words, words);
  EXPECT_NE(read_table("name,x\nca,0.5\ntdog,1.5\n").words.labels, words.labels);
  EXPECT_NE(read_table("name,x\ncat,0.5\n##s,2.5\ndog,1.5\n").words.labels, words.labels);
  EXPECT_NE(read_table("name,y\ncat,0.5\ndog,1.5\n").words.remarks, words.remarks);
  EXPECT_EQ(read_table("0.5\n").words, dumps::TextWords{});
}

TEST(TextDump, ATruncatedFileGivesAMessage) {
  const TemporaryFolder folder;
  // The larger is mapped.
  for (const std::size_t padding : {std::size_t{1} << 16, std::size_t{17} << 20}) {
    std::string text;
    for (int row = 0; row < 300; ++row) text += "1.5\n";
    write_text(folder / "t.csv", text + std::string(padding, ' ') + "2.5\n");
    const auto dump = dumps::open_text(folder / "t.csv", {});
    std::filesystem::resize_file(folder / "t.csv", 4);
    EXPECT_THAT([&] { compare::drain(*dump->read(0)); },
                ThrowsMessage<std::runtime_error>(HasSubstr("changed")));
  }
}

TEST(TextDump, RandomBitsSurvivePrintf) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 60; ++round) {
    const auto columns = static_cast<std::int64_t>(round == 0 ? 5000 : 2 + random() % 5);
    const auto rows = static_cast<std::int64_t>(4 + random() % 5);
    const char separator = ",;\t "[round % 4];
    std::vector<double> values;
    std::string text;
    while (std::ssize(values) < rows * columns) {
      const auto value = std::bit_cast<double>(random());
      if (std::isnan(value)) continue;
      values.push_back(value);
      std::array<char, 40> digits{};
      std::snprintf(digits.data(), digits.size(), round % 3 == 0 ? "%.18e" : "%.17G", value);
      if (separator != ',' && round % 5 == 1) std::ranges::replace(digits, '.', ',');
      text.append(digits.data()).push_back(std::ssize(values) % columns == 0 ? '\n' : separator);
    }
    expect_table(text, {rows, columns}, values);
    EXPECT_THAT(read_table(text).notes, ::testing::Not(HasSubstr("cannot hold")));
  }
}

TEST(TextDump, RandomTextIsRefusedOrFillsItsShape) {
  const std::vector<std::string> parts{"0", "1",  "2.5", "1,234", "-",  "e9", "a",  "nan", "j",  ",", ",",
                                       ";", "\t", " ",   "\n",    "\n", "\r", "\"", "#",   "# ", ".", "0x1p"};
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
  int accepted = 0;
  for (int round = 0; round < 200; ++round) {
    std::string text;
    for (std::uint64_t left = random() % 14; left > 0; --left) text += parts[random() % parts.size()];
    try {
      const Read read = read_table(text);
      std::int64_t words = read.info.type == ElementType::c128 ? 2 : 1;
      for (const std::int64_t size : read.info.shape) words *= size;
      EXPECT_EQ(std::ssize(read.bits), words) << text;
      ++accepted;
    } catch (const dumps::BadTable& fault) {
      EXPECT_THAT(fault.what(), HasSubstr("t.csv: "));
    }
  }
  EXPECT_GT(accepted, 20);
}

}  // namespace
}  // namespace repro::tests
