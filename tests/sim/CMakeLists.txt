add_executable(weft_sim heap.cpp ledger.cpp main.cpp nonces.cpp rank.cpp simulation.cpp)
target_link_libraries(weft_sim PRIVATE sim_world)
foreach(call gcry_cipher_setkey gcry_cipher_setiv gcry_cipher_encrypt crypto_aead_chacha20poly1305_ietf_encrypt_detached)
  target_link_options(weft_sim PRIVATE LINKER:--wrap=${call})
endforeach()
set_source_files_properties(heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# It opens no socket, and so needs no namespace.
if(WEFT_SANITIZE)
  add_test(NAME simulation COMMAND weft_sim --seconds 5 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
else()
  add_test(NAME simulation COMMAND weft_sim --seconds 20 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_test(NAME simulation.soak COMMAND weft_sim --seconds 600 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} CONFIGURATIONS Soak)
endif()
# Seeds that once found faults. In the first, a receiver gave up its ring just before a completed send was written to it.
# In the second, a multi-receive buffer took an empty message, and its call then failed for want of memory.
# In the third, a resume revived a link that had ended for want of memory, and a send never ended.
foreach(seed 1091335778 5011398 2223390522)
  add_test(NAME simulation.${seed} COMMAND weft_sim --seed ${seed})
endforeach()
