#include "src/dumps/named_tensors.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "src/dumps/safetensors_writer.hpp"
#include "src/dumps/sizes.hpp"
#include "tests/support/files.hpp"

namespace repro::tests {
namespace {

using ::testing::HasSubstr;

class Safetensors : public ::testing::Test {
 protected:
  static std::string contents(const std::string& header, const std::string& data) {
    const std::uint64_t length = header.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
  }

  dumps::NamedTensors open(const std::string& text) {
    std::filesystem::remove(path);  // some file systems flush a file that is overwritten
    write_text(path, text);
    return dumps::NamedTensors(path);
  }

  void expect_refusal(const std::string& text, const std::string& cause) {
    EXPECT_THAT([&] { open(text); }, ::testing::ThrowsMessage<std::runtime_error>(
                                         ::testing::AllOf(HasSubstr(cause), HasSubstr(path))));
  }

  static std::string entry(const std::string& name, const std::string& shape, const std::string& offsets,
                           const std::string& dtype = "F16") {
    return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape, offsets);
  }

  static std::string object(const std::string& entries) { return fmt::format("{{{}}}", entries); }

  TemporaryFolder folder;
  std::string path = folder / "file.safetensors";
};

TEST_F(Safetensors, AreWrittenAsTheFormatSays) {
  dumps::write_safetensors(
      path, {{"o\"ut", compare::ElementType::bf16, {1, 2}, std::as_bytes(std::span("wxyz", 4))}});
  EXPECT_EQ(read_text(path),
            contents(R"({"o\"ut":{"data_offsets":[0,4],"dtype":"BF16","shape":[1,2]}}   )", "wxyz"));
}

TEST_F(Safetensors, MayHaveMetadataScalarsEmptyTensorsAndNoAlignment) {
  auto file =
      open(contents(fmt::format(" {{{}", entry("a", "[1]", "[3,5]")) + R"(,"__metadata__":{"k":"v"},)" +
                        entry("s", "[]", "[0,1]", "BOOL") + "," + entry("e", "[0,9999999999999]", "[1,1]") +
                        "," + entry("q", "[4]", "[1,3]", "F4") + "} \n",
                    "12345"));
  EXPECT_EQ(file.tensors().size(), 4U);
  EXPECT_THAT(file.read("a"), ::testing::ElementsAre(std::byte{'4'}, std::byte{'5'}));
  EXPECT_TRUE(file.read("e").empty());
  EXPECT_EQ(file.info("a").type, compare::ElementType::f16);
  EXPECT_EQ(file.info("s").type, compare::ElementType::boolean);
}

TEST_F(Safetensors, AreRefusedWithTheCause) {
  const std::string one = object(entry("a", "[2]", "[0,4]"));
  expect_refusal("", "only 0 bytes");
  expect_refusal("a,b\n1,2\n3,4\n", "claims a header of");
  expect_refusal(contents("{\"a\":", ""), "not valid JSON");
  expect_refusal(contents("[]", ""), "not a JSON object");
  expect_refusal(contents(std::string(100000, '['), ""), "nests more than");
  expect_refusal(contents(R"({"a":3})", ""), R"("a" has no dtype)");
  expect_refusal(contents(one, "123"), "4 bytes of data, but 3 follow");
  expect_refusal(contents(one, "12345"), "4 bytes of data, but 5 follow");
  expect_refusal(contents(object(entry("a", "[2]", "[0,4]") + "," + entry("a", "[2]", "[0,4]")), "1234"),
                 R"("a" stands twice)");
  expect_refusal(contents(object(entry("a", "[2]", "[0,4]") + "," + entry("b", "[2]", "[2,6]")), "123456"),
                 "starts at byte 2");
  expect_refusal(contents(object(entry("a", "[3]", "[0,4]")), "1234"), "does not fit its 4 bytes");
  expect_refusal(contents(object(entry("a", "[4294967296,4294967296]", "[0,0]")), ""), "does not fit");
  expect_refusal(contents(object(entry("a", "[2]", "[4,0]")), "1234"), "not a start and an end");
  expect_refusal(contents(object(entry("a", "[2]", "[0,4]", "Q16")), "1234"), R"(unknown dtype "Q16")");
  for (const char* shape : {"[-2]", "[2.0]", "2", "[18446744073709551615]"}) {
    expect_refusal(contents(object(entry("a", shape, "[0,4]")), "1234"), "not a list of whole numbers");
  }
}

TEST_F(Safetensors, WithAnyByteChangedOpenOrNameTheFile) {
  const std::string clean =
      contents(object(entry("a", "[2]", "[0,4]") + "," + entry("b", "[1,1]", "[4,6]")), "123456");
  std::mt19937 engine(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string text = clean;
    text[engine() % text.size()] = static_cast<char>(engine());
    try {
      auto file = open(text);
      for (const auto& info : file.tensors()) {
        EXPECT_EQ(file.read(info.name).size(), dumps::checked_bytes(info));
      }
    } catch (const std::runtime_error& error) {
      EXPECT_THAT(error.what(), HasSubstr(path));
    }
  }
}

}  // namespace
}  // namespace repro::tests
