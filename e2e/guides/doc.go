// Package guides follows each page of docs/guides as its reader would. The tests need Linux.
//
// One shell runs a page from the top, in a fresh copy of the project and with an empty home folder:
//
//   - In an sh block, every command must succeed.
//   - In a console block, each "$ COMMAND" must print the lines shown below it, where "…" stands for
//     any text. One with nothing shown must succeed. A shown "[y/N] y" is typed.
//   - A block after "Save this as `NAME`:" is written to that file.
//   - A block after "<!-- not run: WHY -->", and any other block, is left out.
//
// Ports from 8000 to 8999 are replaced by free ones. After a block that ends in "&" or "& NAME=$!", the
// test waits for an answer at the first port on that line.
package guides
