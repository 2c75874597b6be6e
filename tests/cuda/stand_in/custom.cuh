#pragma once

// The executor's own prelude has all that the real file declares.
