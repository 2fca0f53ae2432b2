/**
 * A graymq server for JUnit 5 tests. Only this package needs JUnit, and the {@code graymq} binary.
 */
package io.graymq.kit.junit;
