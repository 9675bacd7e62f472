#include <zlib.h>

#include <cmath>
#include <fstream>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "formats/csv.h"
#include "formats/emissions.h"
#include "formats/line_reader.h"
#include "formats/number.h"
#include "formats/spreadsheet_text.h"
#include "status/test_macros.h"
#include "tensor/convert.h"

namespace outfeed {
namespace {

using std::string_literals::operator""s;
using Strings = std::vector<std::string>;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
constexpr double kInf = std::numeric_limits<double>::infinity();

std::string Saved(std::string_view bytes) {
  std::string path = testing::TempDir() + "input";
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string Gzipped(std::string_view bytes) {
  const std::string path = Saved("");
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  std::ifstream in(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(in), {}};
}

std::string Utf16(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

absl::StatusOr<Strings> Lines(std::string_view bytes, TextOptions options = {},
                              TextEncoding encoding = {}) {
  OUTFEED_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(Saved(bytes), std::move(encoding)));
  LineReader reader(std::move(file), options);
  Strings lines;
  while (reader.Next()) lines.emplace_back(reader.line());
  OUTFEED_RETURN_IF_ERROR(reader.status());
  return lines;
}

std::string Npy(std::string_view dictionary, std::string_view data) {
  return absl::StrCat("\x93NUMPY\1\0"s, std::string{static_cast<char>(dictionary.size()), 0},
                      dictionary, data);
}

// Such as "[2, 2] 1 0 0 1", or the error.
std::string Emissions(std::string_view bytes, size_t max_bytes = kMaxEmissionsBytes) {
  const absl::StatusOr<Tensor> tensor =
      ReadEmissions(*InputFile::FromBytes("input", bytes), max_bytes);
  if (!tensor.ok()) return std::string(tensor.status().message());
  EXPECT_OK(tensor->View());
  std::vector<double> values(tensor->bytes.size() / ElementBytes(tensor->dtype));
  ConvertElements(tensor->dtype, tensor->bytes, values);
  std::string text = ShapeText(tensor->shape);
  for (const double value : values) absl::StrAppend(&text, " ", value);
  return text;
}

TEST(TextTest, EveryEncodingGivesTheSameLines) {
  const std::string plain = "ab\n\n é😀 \n";
  const std::u16string wide = u"ab\r\n\r\n é😀 \r\n";
  for (const std::string& bytes :
       {plain, "\xef\xbb\xbf" + plain, "ab\r\n\r\r\n é😀 "s, "ab\r\r é😀 \r"s, Gzipped(plain),
        Gzipped("ab\n") + Gzipped("\n é😀 "), Utf16(u"\ufeff" + wide, false),
        Utf16(u"\ufeff" + wide, true), Gzipped(Utf16(u"\ufeff" + wide, true))}) {
    EXPECT_EQ(Lines(bytes).value_or(Strings()), (Strings{"ab", "", " é😀 "})) << bytes;
  }
  EXPECT_EQ(*Lines(""), Strings());
}

TEST(TextTest, ANamedEncodingIsReadUnlessAByteOrderMarkSaysOtherwise) {
  EXPECT_EQ(*Lines("\xe9\x80", {}, {"cp1252"}), Strings{"é€"});
  EXPECT_EQ(*Lines("\x91\xb9\x8e\xb8\\~", {}, {"shift_jis"}), Strings{"損失\\~"});
  EXPECT_EQ(*Lines(Utf16(u"é\nb", true), {}, {"utf-16-be"}), (Strings{"é", "b"}));
  EXPECT_EQ(*Lines("\ufeffé", {}, {"cp1252"}), Strings{"é"});
  EXPECT_EQ(*Lines(Utf16(u"\ufeffé", true), {}, {"utf-16"}), Strings{"é"});
  EXPECT_THAT(Lines("a", {}, {"klingon"}), FailsWith(kInvalid, "\"klingon\" is not an encoding"));
}

TEST(TextTest, NoEncodingIsGuessedAndTheAdviceFitsWhereItIsGiven) {
  EXPECT_THAT(Lines("a\né\xe9\n"),
              FailsWith(kInvalid, "input:2: the line is not UTF-8 text at character 2; save the"));
  EXPECT_THAT(Lines("\xe9\n", TextOptions::ForLog(false), {.has_option = true}),
              FailsWith(kInvalid, "--encoding cp1252"));
  EXPECT_THAT(Lines(Utf16(u"ab\n", false), {}, {.has_option = true}),
              FailsWith(kInvalid, "--encoding utf-16"));
  EXPECT_THAT(Lines("a\r\xe9\x81\rb\r", {}, {"cp1252"}),
              FailsWith(kInvalid, "input:2: the line is not CP1252 text at character 2"));
  EXPECT_EQ(*Lines("```\na\n```\n"), (Strings{"```", "a", "```"}));
}

TEST(TextTest, ALogMayBeCutOffWithinACharacter) {
  EXPECT_EQ(*Lines("a\nb\xe2\x82", TextOptions::ForLog(false)), (Strings{"a", "b"}));
  EXPECT_EQ(*Lines("a\nb\x91", TextOptions::ForLog(false), {"cp932"}), (Strings{"a", "b"}));
}

TEST(TextTest, CharactersAndLineEndsMayStraddleChunks) {
  for (const size_t chunk : {32768, 65536}) {
    for (size_t size = chunk - 8; size <= chunk + 1; ++size) {
      const Strings expected = {std::string(size, 'a') + "😀", "b"};
      EXPECT_EQ(*Lines(expected[0] + "\r\nb"), expected);
      EXPECT_EQ(*Lines(Utf16(u"\ufeff" + std::u16string(size, 'a') + u"😀\r\nb", false)), expected);
    }
  }
}

TEST(TextTest, FaultsAreNamed) {
  const std::string zipped = Gzipped("some text\n");
  std::string flipped = zipped;
  flipped[flipped.size() - 6] ^= 1;
  EXPECT_THAT(Lines(zipped.substr(0, zipped.size() - 3)), FailsWith(kInvalid, "cut off"));
  EXPECT_THAT(Lines(flipped), FailsWith(kInvalid, "damaged"));
  for (const char* bad :
       {"\xe9t\xe9", "\xc0\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"}) {
    EXPECT_THAT(Lines("ok\n"s + bad), FailsWith(kInvalid, "input:2: the line is not UTF-8"));
  }
  EXPECT_THAT(Lines("abc\0d"s), FailsWith(kInvalid, "not a text file"));
  EXPECT_THAT(Lines("\xff\xfe"
                    "a"),
              FailsWith(kInvalid, "UTF-16 text is cut off"));
  EXPECT_THAT(Lines("a\nabcd\n", {.max_line_bytes = 3}),
              FailsWith(kInvalid, ":2: the line is longer"));
  EXPECT_THAT(ReadText(Saved("a\nb\nc\n"), 5), FailsWith(kInvalid, "limit of 5 bytes"));
  EXPECT_THAT(ReadText("/no/such/file", 5),
              FailsWith(absl::StatusCode::kNotFound, "/no/such/file"));
  EXPECT_THAT(ReadText("/", 5).status().message(), testing::HasSubstr("Is a directory"));
}

TEST(NumberTest, ReadsTheUsualSpellings) {
  for (const char* text : {"-1.5", "-1,5", "−1.5", "-15E-1", "-.15e+1", " -1.50 "}) {
    EXPECT_EQ(ParseNumber(text), -1.5) << text;
  }
  for (const char* text : {"-inf", "-Infinity", "-.Inf", "-∞", "-1.#INF00", "-1e999"}) {
    EXPECT_EQ(ParseNumber(text), -kInf) << text;
  }
  for (const char* text : {"nan", "+NaN", ".nan", "-nan(ind)", "-1.#IND", "1.#QNAN0"}) {
    EXPECT_TRUE(std::isnan(ParseNumber(text).value_or(0))) << text;
  }
  for (const char* text : {"", "-", "+-1", "1e", "1,234.5", "1 2", "5%", "0x10", "info", "NA"}) {
    EXPECT_EQ(ParseNumber(text), std::nullopt) << text;
  }
  EXPECT_EQ(ParseNumber("5e-324"), std::numeric_limits<double>::denorm_min());
}

TEST(NumberTest, ThousandsAreSetApartInAnyLocale) {
  for (const char* text : {"-1,234,567", "-12,34,567", "-1 234 567", "-1'234'567", "-1_234_567",
                           "-1\u00a0234\u202f567", "-1\u2019234\u2019567"}) {
    EXPECT_EQ(WithoutGrouping(text, '.'), "-1234567") << text;
  }
  EXPECT_EQ(WithoutGrouping("1,234.5", '.'), "1234.5");
  EXPECT_EQ(WithoutGrouping("1.234,5", ','), "1234,5");
  for (const char* text : {"1234", "0,123", "1,23", "1234,567", "1,2345", "1.234", "10 20 300"}) {
    EXPECT_EQ(WithoutGrouping(text, '.'), std::nullopt) << text;
  }
}

TEST(CsvTest, StreamsQuotedRecordsWithTheirLines) {
  CsvReader csv(
      *InputFile::Open(Saved("name;note\r\n\r\n\"a;\"\"b\"\"\" ; \" x\r\ny\";;\r\n;5\" disk")));
  std::vector<std::tuple<Strings, int64_t, bool>> records;
  while (csv.Next()) {
    records.emplace_back(csv.record().fields, csv.record().line_number, csv.record().complete);
  }
  EXPECT_OK(csv.status());
  EXPECT_EQ(records, (decltype(records){{{"name", "note"}, 1, true},
                                        {{"a;\"b\"", " x\ny"}, 3, true},
                                        {{"", "5\" disk"}, 5, false}}));
}

TEST(SpreadsheetTextTest, EveryShortTextComesBackAndIsNoFormula) {
  const std::string alphabet("'=\\\r\t r0\0a", 10);
  std::vector<std::string> texts = {""};
  for (size_t i = 0; texts[i].size() < 4; ++i) {
    for (const char c : alphabet) texts.push_back(texts[i] + c);
  }
  for (const std::string& text : texts) {
    const std::string escaped = EscapeForSpreadsheets(text);
    ASSERT_EQ(UnescapeFromSpreadsheets(escaped), text);
    const size_t first = escaped.find_first_not_of(" \t");
    ASSERT_TRUE(first == std::string::npos || escaped[first] != '=') << escaped;
  }
}

TEST(EmissionsTest, EveryWayToSaveATableGivesTheSameNumbers) {
  const std::string plain = "0.5,-1.0,-inf\n2.5,0.25,4.0\n";
  for (
      const std::string& bytes : {
          plain,
          Gzipped(plain),
          "0.5;-1;-inf;\n2.5;0.25;4;\n"s,
          "0,5;-1;-Inf\r\n2,5;0,25;4"s,
          "\"0,5\",-1,-inf\n\"2,5\",\"0,25\",4\n"s,
          "sep=|\n0.5|-1|-inf\n2.5|0.25|4\n"s,
          "  0,5  -1 -inf\n  2,5 0,25\t4\n"s,
          "0.5, -1, -inf\n\n,,\n2.5, 0.25, 4\n\n"s,
          "Emissions; run 7\nlr,0.1\n\n[PAD],a,b\n" + plain,
          "[PAD],a,b\n" + plain,
          "# made by savetxt\n" + plain + "# the end\n",
          "0,1,2\n" + plain,
          "0,1,<blank>\n" + plain,
          "é,è,_\n" + plain,
          ",0,1,2\n0,0.5,-1.0,-inf\n1,2.5,0.25,4.0\n"s,
          "Time,a,b,c\ns,,,nats\n0.00,0.5,-1,-inf\n0.02,2.5,0.25,4\n"s,
          ",a,b,c\n,0.5,-1,-inf\n,a,b,c\n,2.5,0.25,4\n"s,
          Utf16(u"\ufeff0.5\t-1\t-inf\r\n2.5\t0.25\t4\r\n", false),
          "[[0.5, -1, -Infinity], [2.5, 0.25, 4]]"s,
          "[0.5, -1, \"-inf\"]\n[2.5, 0.25, 4]\n"s,
          "// NaN \"\n[[0.5, -1, -inf,], /* [ */ [2.5, 0.25, 4],\n]"s,
          R"({"id": "NaN \" ]", "lengths": [2], "logits": [[0.5, -1, -Infinity], [2.5, 0.25, 4]]})"s,
          Utf16(u"\ufeff [[0.5, -1, -Infinity], [2.5, 0.25, 4]]", true),
          Npy("{\"shape\": (2L, 3L), \"fortran_order\": True, \"descr\": \">f2\"}",
              "\x38\0\x41\0\xbc\0\x34\0\xfc\0\x44\0"s),
      }) {
    EXPECT_EQ(Emissions(bytes), "[2, 3] 0.5 -1 -inf 2.5 0.25 4") << bytes;
  }
  EXPECT_EQ(Emissions("0,1\n1,0\n"), "[2, 2] 0 1 1 0");
  EXPECT_EQ(Emissions("[[[1], [2]], [[3], [4]]]"), "[2, 2, 1] 1 2 3 4");
}

TEST(EmissionsTest, ErrorsNameTheFileThePlaceAndTheCause) {
  const auto npy = [](std::string_view description, std::string_view shape, std::string_view data) {
    return Npy(
        absl::StrCat("{'descr': ", description, ", 'fortran_order': False, 'shape': ", shape, "}"),
        data);
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "input: the file is empty"},
      {"\n \n", "input:1: the file has no rows"},
      {"a,b\n", "input:1: no row has only numbers"},
      {"0.1,O.9\n0.2,0.8\n", "input:1: column 2 is \"O.9\", which is not a number"},
      {"0.1,,0.9\n0.2,0,0.8\n", "input:1: column 2 is empty"},
      {"1,0,0,x\n0,1,0,0\n", "input:1: column 4 is \"x\""},
      {"a,b,_\n0.1,0.9,\n", "input:1: column 3 is headed \"_\", but has no values"},
      {"a,b,_\n,0.1,0.9\n", "input:1: column 1 is headed \"a\""},
      {"0.1,0.9\n#N/A,0.8\n", "input:2: column 1 is \"#N/A\""},
      {"0.1,0.9\n,0.8\n", "input:2: column 1 is empty"},
      {"0.1,0.9\n0.2\n", "input:2: the row has 1 columns, but line 1 has 2"},
      {"0.1,0.9\n0.2,", "input:2: the last row has 1 of 2 columns and no line end"},
      {"0.1,0.9\n\"0.2,0.8\n", "input:2: a quote opens here and never closes"},
      {"0,1;0,9\n1.234;0,8\n", "input:2: column 1 is \"1.234\", but line 1 has \",\""},
      {"0,1\n0.4,0.6\n", "input:1: this row counts from 0"},
      {"0,2,1\n0.1,0.2,0.7\n", "input:1: this row numbers the classes out of order"},
      {"0,0.1,0.9\n1,0.1,0.9\n2,0.1,0.9\n", "input:1: the first column counts the rows"},
      {"frame,a,b\n1,0.1,0.9\n0,0.1,0.9\n", "input:3: the row's label is below"},
      {R"({"index": [1, 0], "data": [[1], [2]]})", "input: its \"index\" is out of order"},
      {R"({"columns": [1, 0], "data": [[1, 2]]})", "input: its \"columns\" is out of order"},
      {"[[1, 2],\n [3]]", "input: element [1] has 1 entries, but the first one has 2"},
      {"[[1, null]]", "input: element [0][1] is a JSON null, not a number"},
      {"[[1, 2],\n [3 4]]", "input:2: the JSON is wrong at the end of"},
      {"[[1, 2],\n [3, 4", "input:2: the JSON ends too soon"},
      {"[[1e999]]", "input: a number is too large"},
      {"[[2e308]]", "input: a number is too large"},
      {"[[0,05]]", "input:1: the JSON is wrong"},
      {"[[1, None]]", "input:1: the JSON is wrong"},
      {R"({"a": [[1]], "b": [[2]]})",
       "input: its object has several lists of lists (\"a\", \"b\")"},
      {std::string(100000, '['), "input: its lists are nested more than 64 deep"},
      {"PK\3\4", "input: this is a zip archive"},
      {"\x93NUMPY\4\0"s, "input: its .npy version is 4"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "input: its .npy header is damaged"},
      {npy("'<f4'", "(2, 3)", "1234"),
       "input: the file is cut off: shape [2, 3] of float32 needs 24"},
      {npy("'<f4'", "(1,)", "12345"), "input: more data follows"},
      {npy("'<f4'", "(-1, 3)", ""), "input: shape [-1, 3] has a negative size"},
      {npy("'<f4'", "(1000000, 1000000)", ""),
       "input: shape [1000000, 1000000] of float32 takes more"},
      {npy("'<c8'", "(1,)", ""), "input: its dtype \"<c8\" is not"},
      {npy("'|O'", "(1,)", ""), "input: it holds pickled"},
      {npy("[('a', '<f4')]", "(1,)", ""), "input: it holds records"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_THAT(Emissions(bytes), testing::StartsWith(message));
  }
  EXPECT_THAT(Emissions("5,6\n7,8\n", 24), testing::HasSubstr("limit of 24 bytes"));
  EXPECT_THAT(Emissions("[[5,6],[7,8]]", 24), testing::HasSubstr("limit of 24 bytes"));
}

TEST(EmissionsTest, DamagedFilesGiveATensorOrAnErrorThatNamesThem) {
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  const std::string alphabet = "01-.,;\"\n []{}()'e#\\/*\xff\0"s;
  for (const std::string& sample :
       {"t\n,a,\"b\"\n0,0.5,1\n1,2,3\n"s, R"({"a": [[1, NaN], [2, 3]]} // x)"s,
        Npy("{'descr': '<f2', 'fortran_order': True, 'shape': (2, 1, 2)}", "abcdefgh")}) {
    for (int round = 0; round < 400; ++round) {
      std::string bytes =
          sample.substr(0, round % 4 == 0 ? 1 + random() % sample.size() : sample.size());
      for (int i = 0; i <= round % 3; ++i)
        bytes[random() % bytes.size()] = alphabet[random() % alphabet.size()];
      const std::string result = Emissions(bytes);
      EXPECT_TRUE(result.starts_with("[") || result.starts_with("input:")) << result;
    }
  }
}

}  // namespace
}  // namespace outfeed
