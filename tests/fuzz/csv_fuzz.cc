// CSV, both as a matrix of emissions and as a log.

#include "tests/fuzz/files.h"
#include "tests/fuzz/target.h"

namespace outfeed::fuzz {

std::vector<std::string> Seeds() {
  using std::string_literals::operator""s;
  return {
      "0.5,0.25,0.25\n0.1,0.8,0.1\n",
      "sep=;\n;a;b\r\n0;0,5;-1,5e-3\r\n1;-inf;2\r\n",
      "# frames\n1 2\t3\n4  5 nan\n",
      "\xef\xbb\xbfstep,epoch,loss,accuracy\r\n1,0,0.50,0.12\r\n2,,\"2.50\",NaN\r\n30,1,0.75,\r\n",
      "Title\n\nname,value,step,time_ms,rank,count\n\"a,\"\"b\",1,2,1769860800000,1,32\n",
      "Wall time,Step,Value\n1769860800.5,1,0.5\n",
      "time|iteration|loss\n2026-01-31T14:05:09Z|1|1.5\n2026-01-31 14:05:10+01:00|2|1.25\n",
      "\xff\xfes\0t\0e\0p\0,\0a\0\n\0"
      "1\0,\0"
      "2\0\n\0"s,
  };
}

bool Try(std::string_view input) {
  const bool is_matrix = TryEmissions(input);
  return TryLog(input, logs::LogFormat::kCsv) || is_matrix;
}

}  // namespace outfeed::fuzz
