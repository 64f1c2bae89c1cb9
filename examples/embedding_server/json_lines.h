#ifndef FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_JSON_LINES_H_
#define FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_JSON_LINES_H_

#include <iosfwd>
#include <memory>

#include "server.h"

namespace embedding {

// Gives each line of `in` that is not blank one line on `out`, as soon as its answer is ready:
//
//   {"id": 1, "tokens": [101, 7592, 102]}   {"id":1,"embedding":[-0.0627717,0.0549588,...]}
//   {"id": "b", "tokens": []}               {"id":"b","error":"a text must have 1 to 256 tok..."}
//
// Answers may overtake each other. The id, an integer or a string, says whose each is; it is null
// if the request has none that can be read. Returns when `in` has ended and all is answered.
void ServeJsonLines(std::unique_ptr<Server> server, std::istream& in, std::ostream& out);

}  // namespace embedding

#endif  // FUSEGRAPH_EXAMPLES_EMBEDDING_SERVER_JSON_LINES_H_
