#include "server/admin/tokens/certificates.h"

#include <arpa/inet.h>

#include <cstdint>
#include <ctime>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "openssl/ec.h"
#include "openssl/err.h"
#include "openssl/pem.h"
#include "openssl/rand.h"
#include "openssl/ssl.h"
#include "openssl/x509v3.h"
#include "status/macros.h"

namespace outfeed {
namespace {

constexpr absl::Duration kDay = absl::Hours(24);
// For clients whose clocks are behind.
constexpr absl::Duration kBackdating = absl::Hours(7 * 24);

template <auto kFree>
struct Freeing {
  void operator()(auto* object) const { kFree(object); }
};
using Bio = std::unique_ptr<BIO, Freeing<BIO_free>>;
using Certificate = std::unique_ptr<X509, Freeing<X509_free>>;
using Extension = std::unique_ptr<X509_EXTENSION, Freeing<X509_EXTENSION_free>>;
using PrivateKey = std::unique_ptr<EVP_PKEY, Freeing<EVP_PKEY_free>>;
using TrustStore = std::unique_ptr<X509_STORE, Freeing<X509_STORE_free>>;

// Errors left on OpenSSL's queue would be blamed on this thread's next connection.
absl::Status Invalid(std::string_view cause) {
  ERR_clear_error();
  return absl::InvalidArgumentError(cause);
}

absl::Status OpenSslFailure(std::string_view doing) {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return absl::InternalError(
      absl::StrCat("OpenSSL failed at ", doing, ": ", reason == nullptr ? "no cause" : reason));
}

// Without it, OpenSSL would ask at the terminal.
int NoPassword(char*, int, int, void*) { return -1; }

Bio Reading(std::string_view text) { return Bio(BIO_new_mem_buf(text.data(), text.size())); }

template <typename Write>
std::string Written(Write write) {
  const Bio bio(BIO_new(BIO_s_mem()));
  write(bio.get());
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(bio.get(), &data);
  return {data, size};
}

absl::StatusOr<std::vector<Certificate>> ReadCertificates(std::string_view pem) {
  const Bio bio = Reading(pem);
  std::vector<Certificate> certificates;
  while (X509* read = PEM_read_bio_X509(bio.get(), nullptr, NoPassword, nullptr)) {
    certificates.emplace_back(read);
  }
  if (certificates.empty()) return Invalid("it holds no certificate in PEM form");
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Invalid(absl::StrCat("its certificate number ", certificates.size() + 1, " is damaged"));
  }
  ERR_clear_error();
  return certificates;
}

absl::StatusOr<PrivateKey> ReadKey(std::string_view pem) {
  PrivateKey key(PEM_read_bio_PrivateKey(Reading(pem).get(), nullptr, NoPassword, nullptr));
  if (key == nullptr) return Invalid("the key is not in PEM form, or it needs a password");
  return key;
}

struct Draft {
  std::string_view purpose;
  absl::Time now;
  absl::Duration lifetime;
  // In the syntax of OpenSSL's config files.
  std::vector<std::pair<int, std::string>> extensions;
};

// With no issuer, the certificate signs itself.
absl::StatusOr<KeyPair> Sign(const Draft& draft, X509* issuer, EVP_PKEY* issuer_key) {
  const PrivateKey key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  const Certificate owner(X509_new());
  X509* const made = owner.get();
  uint64_t serial = 0;
  if (key == nullptr || made == nullptr ||
      RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof(serial)) != 1) {
    return OpenSslFailure("making a key");
  }
  if (issuer == nullptr) {
    issuer = made;
    issuer_key = key.get();
  }
  const std::string name = absl::StrFormat("Outfeed %s %08x", draft.purpose, serial >> 32);
  bool ok =
      X509_set_version(made, X509_VERSION_3) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) == 1 &&
      ASN1_TIME_set(X509_getm_notBefore(made), absl::ToTimeT(draft.now - kBackdating)) != nullptr &&
      ASN1_TIME_set(X509_getm_notAfter(made), absl::ToTimeT(draft.now + draft.lifetime)) !=
          nullptr &&
      X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                 0) == 1 &&
      X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1 &&
      X509_set_pubkey(made, key.get()) == 1;
  X509V3_CTX context;
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const auto& [id, value] : draft.extensions) {
    const Extension extension(X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    ok = ok && extension != nullptr && X509_add_ext(made, extension.get(), -1) == 1;
  }
  if (!ok || X509_sign(made, issuer_key, EVP_sha256()) <= 0) {
    return OpenSslFailure("signing a certificate");
  }
  return KeyPair{Written([&](BIO* bio) { PEM_write_bio_X509(bio, made); }), Written([&](BIO* bio) {
                   PEM_write_bio_PrivateKey(bio, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
                 })};
}

void AppendAlternativeName(std::string* out, const std::string& name) {
  in6_addr parsed;
  const bool numeric = inet_pton(AF_INET, name.c_str(), &parsed) == 1 ||
                       inet_pton(AF_INET6, name.c_str(), &parsed) == 1;
  absl::StrAppend(out, numeric ? "IP:" : "DNS:", name);
}

}  // namespace

absl::StatusOr<KeyPair> NewAuthority(absl::Time now) {
  return Sign({"authority",
               now,
               30 * 365 * kDay,
               {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                {NID_key_usage, "critical,keyCertSign"},
                {NID_subject_key_identifier, "hash"}}},
              nullptr, nullptr);
}

absl::StatusOr<KeyPair> IssueCertificate(const KeyPair& authority,
                                         std::span<const std::string> names, absl::Time now) {
  OUTFEED_ASSIGN_OR_RETURN(const auto issuers, ReadCertificates(authority.certificates));
  OUTFEED_ASSIGN_OR_RETURN(const PrivateKey key, ReadKey(authority.key));
  return Sign({"server",
               now,
               365 * kDay,
               {{NID_basic_constraints, "critical,CA:FALSE"},
                {NID_key_usage, "critical,digitalSignature"},
                {NID_ext_key_usage, "serverAuth"},
                {NID_subject_key_identifier, "hash"},
                {NID_authority_key_identifier, "keyid"},
                {NID_subject_alt_name, absl::StrJoin(names, ",", AppendAlternativeName)}}},
              issuers.front().get(), key.get());
}

absl::StatusOr<std::string> ToDer(std::string_view certificates) {
  OUTFEED_ASSIGN_OR_RETURN(const auto read, ReadCertificates(certificates));
  return Written([&](BIO* bio) { i2d_X509_bio(bio, read.front().get()); });
}

absl::StatusOr<absl::Time> ExpiryOf(std::string_view certificates) {
  OUTFEED_ASSIGN_OR_RETURN(const auto read, ReadCertificates(certificates));
  std::tm expiry = {};
  if (ASN1_TIME_to_tm(X509_get0_notAfter(read.front().get()), &expiry) != 1) {
    return Invalid("its date of expiry cannot be read");
  }
  return absl::FromTM(expiry, absl::UTCTimeZone());
}

absl::Status CheckKeyPair(const KeyPair& pair) {
  OUTFEED_ASSIGN_OR_RETURN(const auto certificates, ReadCertificates(pair.certificates));
  OUTFEED_ASSIGN_OR_RETURN(const PrivateKey key, ReadKey(pair.key));
  if (X509_check_private_key(certificates.front().get(), key.get()) != 1) {
    return Invalid("the key does not belong to the first certificate");
  }
  // OpenSSL refuses weak keys only when they are put to use.
  const std::unique_ptr<SSL_CTX, Freeing<SSL_CTX_free>> context(SSL_CTX_new(TLS_server_method()));
  const std::unique_ptr<SSL, Freeing<SSL_free>> trial(SSL_new(context.get()));
  if (trial == nullptr) return OpenSslFailure("starting TLS");
  return ConfigureConnection(*trial, pair, "");
}

absl::Status ConfigureConnection(SSL& connection, const KeyPair& pair,
                                 std::string_view client_authorities) {
  OUTFEED_ASSIGN_OR_RETURN(const auto chain, ReadCertificates(pair.certificates));
  OUTFEED_ASSIGN_OR_RETURN(const PrivateKey key, ReadKey(pair.key));
  bool ok = SSL_use_cert_and_key(&connection, chain.front().get(), key.get(), nullptr, 1) == 1;
  for (const Certificate& link : std::span(chain).subspan(1)) {
    ok = ok && SSL_add1_chain_cert(&connection, link.get()) == 1;
  }
  if (!client_authorities.empty()) {
    OUTFEED_ASSIGN_OR_RETURN(const auto authorities, ReadCertificates(client_authorities));
    const TrustStore trusted(X509_STORE_new());
    for (const Certificate& authority : authorities) {
      ok = ok && X509_STORE_add_cert(trusted.get(), authority.get()) == 1 &&
           SSL_add_client_CA(&connection, authority.get()) == 1;
    }
    ok = ok && SSL_set1_verify_cert_store(&connection, trusted.get()) == 1;
    SSL_set_verify(&connection, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  return ok ? absl::OkStatus() : OpenSslFailure("taking the certificate");
}

}  // namespace outfeed
