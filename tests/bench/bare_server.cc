// The floor that ingest is measured against: a gRPC server that prints its port, takes one stream,
// and exits. Given a folder, it stores each message there as one synced RocksDB value.
//
//   bare_server [FOLDER]

#include <iostream>
#include <memory>
#include <string>

#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_builder.h"
#include "rocksdb/db.h"

int main(int argc, char** argv) {
  std::unique_ptr<rocksdb::DB> db;
  rocksdb::Options options;
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  if (argc > 1 && !rocksdb::DB::Open(options, argv[1], &db).ok()) return 1;

  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  std::cout << port << '\n' << std::flush;

  const auto succeeded = [&queue] {
    void* tag = nullptr;
    bool ok = false;
    return queue->Next(&tag, &ok) && ok;
  };
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream(&context);
  service.RequestCall(&context, &stream, queue.get(), queue.get(), &stream);
  bool stored = succeeded();
  rocksdb::WriteOptions synced;
  synced.sync = true;
  grpc::ByteBuffer message;
  for (uint64_t key = 1'000'000'000; stored; ++key) {
    stream.Read(&message, &stream);
    if (!succeeded()) break;
    if (db == nullptr) continue;
    grpc::Slice bytes;
    stored = message.DumpToSingleSlice(&bytes).ok() &&
             db->Put(synced, std::to_string(key),
                     {reinterpret_cast<const char*>(bytes.begin()), bytes.size()})
                 .ok();
  }
  stream.Finish(stored ? grpc::Status::OK : grpc::Status::CANCELLED, &stream);
  const bool finished = succeeded();
  server->Shutdown();
  queue->Shutdown();
  while (succeeded()) continue;
  return stored && finished ? 0 : 1;
}
