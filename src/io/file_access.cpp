#include "io/file_access.h"

#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>

namespace treadle {
namespace {

constexpr const char* access_list = "system.posix_acl_access";
constexpr auto same_owner = static_cast<uid_t>(-1);
constexpr auto same_group = static_cast<gid_t>(-1);

bool has_no_list() { return errno == ENODATA || errno == ENOTSUP; }

// With another group, each user may move between the group and the rest. Both then get only what
// both had.
mode_t for_another_group(mode_t mode) {
  const mode_t shared = mode >> 3 & mode & S_IRWXO;
  return (mode & S_IRWXU) | shared << 3 | shared;
}

// Whatever fails here leaves the file to its owner alone.
void copy_permissions(const std::string& path, mode_t mode, bool has_old_group, int descriptor) {
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t bytes = getxattr(path.c_str(), access_list, list.data(), list.size());
  if (bytes >= 0) {
    // A list sets the permissions too. With another group, it would mean other users.
    if (has_old_group) fsetxattr(descriptor, access_list, list.data(), bytes, 0);
    return;
  }
  if (!has_no_list()) return;
  // The folder may have handed down a list that the older file did not have.
  if (fremovexattr(descriptor, access_list) != 0 && !has_no_list()) return;
  fchmod(descriptor, has_old_group ? mode : for_another_group(mode));
}

}  // namespace

void copy_access(const std::string& path, const struct stat& old, int descriptor) {
  struct stat fresh{};
  const bool has_old_group = (fstat(descriptor, &fresh) == 0 && fresh.st_gid == old.st_gid) ||
                             fchown(descriptor, same_owner, old.st_gid) == 0;
  copy_permissions(path, old.st_mode & 0777, has_old_group, descriptor);
  // Last, since only the owner may do the rest. Without the privilege, the file stays the saver's.
  [[maybe_unused]] const int status = fchown(descriptor, old.st_uid, same_group);
}

}  // namespace treadle
