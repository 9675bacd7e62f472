#ifndef OUTFEED_SERVER_SERVICES_STORAGE_SERVICE_H_
#define OUTFEED_SERVER_SERVICES_STORAGE_SERVICE_H_

#include "server/base/work_pool.h"
#include "server/services/method_table.h"

namespace outfeed {

class Catalog;
class RunSurvey;

// Adds StorageService. The arguments must outlive the table, and the catalog's store the methods.
void AddStorageMethods(Catalog& catalog, RunSurvey& survey, WorkPool& pool, MethodTable& table);

}  // namespace outfeed

#endif  // OUTFEED_SERVER_SERVICES_STORAGE_SERVICE_H_
