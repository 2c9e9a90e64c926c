#pragma once

#include <memory>

// What a program that optimizes one model and exits can save on memory management.
namespace graphfold {

// Has malloc serve the next allocations from huge pages. A graph of many nodes
// otherwise spends a tenth of its time in page faults.
void PutHeapInHugePages();

// Has `new` serve this thread's small objects from a BlockArena. Call it before any other starts.
void PutSmallObjectsInArena();

// Keeps `object` for good: the system takes its memory back far faster than its destructor would.
void LeaveToExit(std::shared_ptr<const void> object);

}  // namespace graphfold
