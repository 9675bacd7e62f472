#ifndef OUTFEED_SERVER_STORAGE_STORAGE_METHODS_H_
#define OUTFEED_SERVER_STORAGE_STORAGE_METHODS_H_

#include "server/api/method_table.h"
#include "server/api/work_pool.h"

namespace outfeed {

class Catalog;
class RunSurvey;

// Adds StorageService. The arguments must outlive the table, and the catalog's store the methods.
void AddStorageMethods(Catalog& catalog, RunSurvey& survey, WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_STORAGE_STORAGE_METHODS_H_
